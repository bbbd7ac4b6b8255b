//! The daemon's own messages, on their way to standard error. Writing one never waits for a reader.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use prometheus_client::metrics::counter::Counter;

use super::writer::LineWriter;

/// A warning or an error is written once in this time, and then with the number of its repeats.
const SUMMED_FOR: Duration = Duration::from_secs(10);
/// Past this many different ones at a time, the rest are counted together.
const MOST_DIFFERENT: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::server) enum Level {
    Error,
    Warning,
    Info,
}

#[derive(Debug)]
pub(in crate::server) struct Messages {
    writer: LineWriter,
    /// systemd's journal takes a line's priority from a `<N>` before it.
    is_journal: bool,
    /// When each recent message was last written, and how often it has come since.
    recent: Mutex<HashMap<(Level, String), (Instant, u64)>>,
}

impl Messages {
    pub(in crate::server) fn new(sink: impl Write + Send + 'static) -> io::Result<Self> {
        // Children inherit the variable, so it counts only if it names this very stream.
        let stream =
            rustix::fs::fstat(io::stderr()).map(|it| format!("{}:{}", it.st_dev, it.st_ino));
        Ok(Self {
            writer: LineWriter::new(sink, Counter::default())?,
            is_journal: std::env::var("JOURNAL_STREAM").is_ok_and(|named| stream == Ok(named)),
            recent: Mutex::default(),
        })
    }

    pub(in crate::server) fn error(&self, message: impl Display) {
        self.write_or_count(Level::Error, format!("error: {message}"));
    }

    pub(in crate::server) fn warning(&self, message: impl Display) {
        self.write_or_count(Level::Warning, format!("warning: {message}"));
    }

    /// Writes lines as they are, however often they come.
    pub(in crate::server) fn write(&self, level: Level, text: impl Display) {
        let priority = match level {
            _ if !self.is_journal => "",
            Level::Error => "<3>",
            Level::Warning => "<4>",
            Level::Info => "<6>",
        };
        let lines: String =
            text.to_string().lines().flat_map(|line| [priority, line, "\n"]).collect();
        self.writer.write(lines.as_bytes());
    }

    /// Writes the counts that are due.
    pub(in crate::server) fn sum_up(&self) {
        self.sum_up_after(SUMMED_FOR);
    }

    /// Writes every count, and waits briefly until all has been written.
    pub(in crate::server) fn flush(&self) {
        self.sum_up_after(Duration::ZERO);
        self.writer.flush();
    }

    fn sum_up_after(&self, wait: Duration) {
        self.recent().retain(|(level, text), (since, repeats)| {
            if since.elapsed() < wait {
                return true;
            }
            let repeats = std::mem::take(repeats);
            if repeats > 0 {
                self.write(
                    *level,
                    format_args!("{text} ({repeats} more in {} s)", since.elapsed().as_secs()),
                );
            }
            *since = Instant::now();
            repeats > 0
        });
    }

    fn write_or_count(&self, level: Level, text: String) {
        let (mut recent, mut key) = (self.recent(), (level, text));
        if recent.len() >= MOST_DIFFERENT && !recent.contains_key(&key) {
            key = (
                Level::Error,
                "error: further messages of other kinds are only counted".to_owned(),
            );
        }
        recent.entry(key).and_modify(|(_, repeats)| *repeats += 1).or_insert_with_key(
            |(level, text)| {
                self.write(*level, text);
                (Instant::now(), 0)
            },
        );
    }

    fn recent(&self) -> MutexGuard<'_, HashMap<(Level, String), (Instant, u64)>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
