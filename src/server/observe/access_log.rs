//! The access log: one JSON line for each response.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::sync::Arc;

use http::{HeaderValue, StatusCode};
use prometheus_client::metrics::counter::Counter;
use serde::Serialize;
use smallvec::SmallVec;

use super::writer::LineWriter;
use crate::config::files::Files;
use crate::config::json;
use crate::config::settings::LogTarget;
use crate::server::request::record::Record;

#[derive(Debug)]
pub(in crate::server) struct AccessLog {
    target: LogTarget,
    pub(in crate::server) writer: LineWriter,
    /// Only a regular file can have been rotated.
    is_regular: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    time: &'a str,
    client: std::net::IpAddr,
    site: Option<&'a str>,
    host: Option<Cow<'a, str>>,
    method: &'a str,
    url: &'a str,
    status: u16,
    user_agent: Option<Cow<'a, str>>,
    tags: &'a [Cow<'a, str>],
    rules: &'a [&'a str],
    revision: &'a str,
    crawler: Option<&'a str>,
    verified: Option<bool>,
    banned: Option<bool>,
    bytes: u64,
    duration_ms: u64,
    referer: Option<Cow<'a, str>>,
    cache: Option<crate::fetch::cache::Outcome>,
    complete: bool,
}

impl AccessLog {
    /// Opens `target` afresh, unless `current` has it open and it cannot have been rotated.
    pub(in crate::server) fn open(
        target: &LogTarget,
        current: Option<Arc<Self>>,
        dropped: &Counter,
        files: &Files,
    ) -> io::Result<Arc<Self>> {
        if let Some(current) = current.filter(|log| log.target == *target && !log.is_regular) {
            return Ok(current);
        }
        let (file, is_regular) = match target {
            LogTarget::Stdout => (File::from(io::stdout().as_fd().try_clone_to_owned()?), false),
            LogTarget::File(path) => {
                // Opening a named pipe only for writing would wait for its reader.
                let opened = files.touch(path, || {
                    let is_pipe = path.metadata().is_ok_and(|it| it.file_type().is_fifo());
                    OpenOptions::new()
                        .read(is_pipe)
                        .append(true)
                        .create(true)
                        .mode(0o640)
                        .open(path)
                });
                let named = |error: io::Error| {
                    io::Error::new(
                        error.kind(),
                        format!("cannot open the access log {}: {error}", path.display()),
                    )
                };
                (opened.map_err(named)?, path.is_file())
            }
        };
        Ok(Arc::new(Self {
            target: target.clone(),
            writer: LineWriter::new(file, dropped.clone())?,
            is_regular,
        }))
    }

    pub(in crate::server) fn write(&self, record: &Record, status: StatusCode) {
        thread_local! {
            /// The line, and the time as text with the millisecond that it stands for.
            static SCRATCH: RefCell<(Vec<u8>, String, i64)> = RefCell::default();
        }
        fn text(value: &HeaderValue) -> Cow<'_, str> {
            String::from_utf8_lossy(value.as_bytes())
        }
        SCRATCH.with_borrow_mut(|(bytes, time, millisecond)| {
            let now = jiff::Timestamp::now();
            if std::mem::replace(millisecond, now.as_millisecond()) != *millisecond {
                *time = format!("{now:.3}");
            }
            let line = Line {
                time,
                client: record.identity.client,
                site: Some(&*record.site).filter(|site| !site.is_empty()),
                host: record.host.as_ref().map(text),
                method: record.method.as_str(),
                url: record.uri.path_and_query().map_or("", |target| target.as_str()),
                status: status.as_u16(),
                user_agent: record.user_agent.as_ref().map(text),
                tags: &record.tags.iter().map(text).collect::<SmallVec<[_; 4]>>(),
                rules: &record.rules.iter().map(|rule| &*rule.label).collect::<SmallVec<[_; 4]>>(),
                revision: &record.revision,
                crawler: record.identity.crawler.map(|it| &*it.name),
                verified: record.identity.verified,
                banned: record.banned,
                bytes: record.bytes,
                duration_ms: record.began.elapsed().as_millis() as u64,
                referer: record.referer.as_ref().map(text),
                cache: record.cache,
                complete: record.is_complete,
            };
            bytes.clear();
            if json::write_line(&mut *bytes, &line).is_ok() {
                self.writer.write(bytes);
            }
        });
    }
}
