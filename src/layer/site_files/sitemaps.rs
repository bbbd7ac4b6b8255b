//! Serves a sitemap without the URLs that the policy keeps out of search.
//!
//! What is or may be a sitemap is asked for whole and unconditionally. Any other XML response is looked at as it
//! passes, so that an index's child is filtered even if nobody has fetched the index since a restart.

use std::io::Write;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use async_lock::SemaphoreGuardArc;
use async_lock::futures::AcquireArc;
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures_channel::oneshot;
use http::header::{
    ACCEPT_ENCODING, ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_TYPE, ETAG, IF_NONE_MATCH, RANGE,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use http_body::Body;
use xxhash_rust::xxh3::xxh3_128;

use super::Job;
use super::reading::{self, Broken, Reading};
use crate::layer::body::ResponseBody;
use crate::message::conditions::{self, Selection, Validators};
use crate::message::{self, answer};
use crate::pattern::media;
use crate::pattern::path::{Address, split_target};
use crate::policy::Policy;
use crate::policy::hosting::folder::SiteFolder;
use crate::policy::sitemaps::Filter;
use crate::sitemap::{self, LARGEST_FILE};

/// Generators put comments and a stylesheet above the root element.
const START: usize = 8 << 10;
/// Up to this much is read without waiting for a turn.
const SMALL: usize = 256 << 10;
/// More than is remembered, so only stalled clients can hold this much.
const MOST_HELD: usize = 160 << 20;

#[derive(Debug)]
pub(super) struct Filtered {
    under: Under,
    source: u128,
    source_etag: Option<HeaderValue>,
    /// Those of the site's that a 304 may leave out, and that are the same for every client.
    fields: HeaderMap,
    body: Bytes,
    validators: Validators,
}

/// All that a result depends on besides the sitemap.
#[derive(Debug)]
struct Under {
    policy: Weak<Policy>,
    folder: Option<Weak<SiteFolder>>,
    robots: Bytes,
    /// An `unavailable_after` passes with no change to any file.
    hour: i64,
}

/// How far the work on one response has come.
#[derive(Default)]
pub(super) struct Filtering {
    is_sitemap: bool,
    source: Option<u128>,
    queued: Option<Pin<Box<AcquireArc>>>,
    turn: Option<SemaphoreGuardArc>,
    working: Option<oneshot::Receiver<(Arc<Filtered>, Option<String>)>>,
}

pub(super) fn may_be_one<B>(response: &Response<B>, target: &str) -> bool {
    let kind = response
        .headers()
        .get(CONTENT_TYPE)
        .map_or(&[][..], |it| media::essence(it.as_bytes()))
        .to_ascii_lowercase();
    response.status() == StatusCode::OK
        && (kind.ends_with(b"/xml") || kind.ends_with(b"gzip") || is_xml(target))
}

fn is_xml(target: &str) -> bool {
    [".xml", ".xml.gz"].iter().any(|ending| split_target(target).0.ends_with(ending))
}

impl Job {
    /// Whether the site's robots.txt is to be fetched first, as its bans count too.
    pub(crate) fn needs_robots(&self) -> bool {
        self.policy.sites[self.site].keeps_robots && self.is_likely()
    }

    pub(super) fn prepare_sitemap(&mut self, request: &mut Parts) {
        let is_named = self.is_likely();
        if !answer::is_read(&request.method) || !is_named && !is_xml(&self.target) {
            return;
        }
        self.takes_gzip = message::weights(&request.headers, ["gzip"]) != [0];
        let coding = if self.takes_gzip { "gzip" } else { "identity" };
        request.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(coding));
        if !is_named {
            return;
        }
        self.asked = Some(request.clone());
        let fields = &mut request.headers;
        fields.retain(|name, _| name != RANGE && !name.as_str().starts_with("if-"));
        self.held = self.remembered().filter(|it| it.source_etag.is_some());
        fields.extend(
            self.held
                .iter()
                .flat_map(|it| it.source_etag.clone())
                .map(|etag| (IF_NONE_MATCH, etag)),
        );
        request.method = Method::GET;
    }

    pub(super) fn note_sitemap(&self, url: &str) {
        note(&self.memory, &self.policy.sites[self.site].name, url);
    }

    /// An `.xml` counts until it has turned out to be something else.
    fn is_likely(&self) -> bool {
        let in_query = split_target(&self.target).1.is_some_and(|query| query.contains("sitemap"));
        self.is_named()
            || (is_xml(&self.target) || in_query)
                && !self.memory.named.contains_key(&self.key(self.target.clone()))
    }

    fn is_named(&self) -> bool {
        let lines =
            self.policy.sites[self.site].robots.iter().flat_map(|robots| robots.file.lines());
        let mut listed = lines
            .filter(|line| line.ends_with(&self.target))
            .filter_map(|line| Address::parse(line.strip_prefix("Sitemap: ")?));
        is_xml(&self.target) && self.target.contains("sitemap")
            || listed.any(|it| it.target == self.target)
            || self.memory.named.get(&self.key(self.target.clone())).is_some_and(|it| it.0)
    }

    fn sitemap_key(&self) -> (Arc<str>, String) {
        self.key(format!("{} {}{}", self.takes_gzip, self.base, self.target))
    }

    fn under(&mut self) -> Under {
        let site = &self.policy.sites[self.site];
        let (own, keeps) = (site.robots.as_ref().map(|it| (*it.text).clone()), site.keeps_robots);
        let joined = keeps.then(|| self.last_robots()).flatten().map(|it| (*it.text).clone());
        Under {
            policy: Arc::downgrade(&self.policy),
            folder: self.folder.as_ref().map(Arc::downgrade),
            robots: joined.or(own).unwrap_or_default(),
            hour: jiff::Timestamp::now().as_second() / 3600,
        }
    }

    /// The last result for this URL, unless anything else than the sitemap has changed since.
    fn remembered(&mut self) -> Option<Arc<Filtered>> {
        let ((last, _), now) = (self.memory.sitemaps.get(&self.sitemap_key())?, self.under());
        let identity =
            |it: &Under| (it.policy.as_ptr(), it.folder.as_ref().map(Weak::as_ptr), it.hour);
        (identity(&last.under) == identity(&now) && last.under.robots == now.robots).then_some(last)
    }

    /// Filters on a thread of its own. If there is none to be had, the receiver says so.
    fn filter<B>(
        &mut self,
        reading: &mut Reading<B>,
        source: u128,
        turn: Option<SemaphoreGuardArc>,
    ) -> oneshot::Receiver<(Arc<Filtered>, Option<String>)> {
        let (bytes, mut fields) = (std::mem::take(&mut reading.bytes), reading.fields.clone());
        let (under, key, memory) = (self.under(), self.sitemap_key(), Arc::clone(&self.memory));
        let (policy, site, folder, base) =
            (Arc::clone(&self.policy), self.site, self.folder.clone(), self.base.clone());
        let (done, result) = oneshot::channel();
        let work = move || {
            let filter = Filter::new(&policy, site, folder.as_deref(), &base, &under.robots);
            let (body, fault) =
                match filtered(&bytes, &filter, |child| note(&memory, &key.0, child)) {
                    Ok(changed) => (changed.unwrap_or(bytes), None),
                    Err(fault) => (bytes, Some(fault)),
                };
            let source_etag =
                fields.get(ETAG).filter(|it| !it.as_bytes().starts_with(b"W/")).cloned();
            fields.retain(|name, _| {
                let name = name.as_str();
                !is_about_bytes(name)
                    && (name.starts_with("content-")
                        || matches!(name, "x-robots-tag" | "link" | "cache-control" | "vary"))
            });
            let (size, validators) = (body.len(), Validators::of_content(&body));
            let result = Arc::new(Filtered {
                under,
                source,
                source_etag,
                fields,
                body: memory.held.hold(body),
                validators,
            });
            memory.sitemaps.insert(key, (Arc::clone(&result), size + 4096));
            drop((turn, done.send((result, fault))));
        };
        drop(std::thread::Builder::new().name("sitemap".into()).spawn(work));
        result
    }

    /// `reading` is the site's response to this very request.
    fn send<B>(&self, result: &Filtered, reading: &mut Reading<B>) -> Response<ResponseBody<B>> {
        let mut response = Response::new(result.body.clone());
        if reading.status == StatusCode::NOT_MODIFIED {
            *response.headers_mut() = result.fields.clone();
        }
        reading.fields.retain(|name, _| !is_about_bytes(name.as_str()));
        response.headers_mut().extend(std::mem::take(&mut reading.fields));
        response.headers_mut().extend([
            (ETAG, result.validators.etag.clone()),
            (CONTENT_LENGTH, result.body.len().into()),
        ]);
        self.conditional(response.map(ResponseBody::own), &result.validators)
    }

    fn conditional<B>(
        &self,
        mut response: Response<ResponseBody<B>>,
        validators: &Validators,
    ) -> Response<ResponseBody<B>> {
        match self.asked.as_ref().map(|asked| conditions::select(asked, validators, None)) {
            Some(Selection::Refused(refusal)) => return refusal.map(ResponseBody::own),
            Some(Selection::NotModified) => {
                (*response.status_mut(), *response.body_mut()) =
                    (StatusCode::NOT_MODIFIED, ResponseBody::default());
                response
                    .headers_mut()
                    .retain(|name, _| name != CONTENT_LENGTH && name != CONTENT_TYPE);
            }
            _ => {}
        }
        response
    }
}

impl Filtering {
    /// Each step that is done is skipped when this is called again.
    pub(super) fn poll<B: Body<Data = Bytes>>(
        &mut self,
        job: &mut Job,
        reading: &mut Reading<B>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Response<ResponseBody<B>>, Broken>> {
        if let Some(held) = job.held.as_ref().filter(|_| reading.status == StatusCode::NOT_MODIFIED)
        {
            return Poll::Ready(Ok(job.send(held, reading)));
        }
        if self.working.is_none() {
            if !ready!(self.poll_whole(job, reading, cx))? {
                return Poll::Ready(Ok(self.unchanged(job, reading)));
            }
            let source = *self.source.get_or_insert_with(|| xxh3_128(&reading.bytes));
            let is_same = |last: &Arc<Filtered>| {
                last.source == source
                    && last.source_etag.iter().all(|it| reading.fields.get(ETAG) == Some(it))
            };
            if job.remembered().filter(is_same).is_none() {
                ready!(self.poll_turn(job, false, cx))?;
            }
            // Another request may have done the work while this one waited.
            if let Some(last) = job.remembered().filter(is_same) {
                return Poll::Ready(Ok(job.send(&last, reading)));
            }
            self.working = Some(job.filter(reading, source, self.turn.take()));
        }
        let Some(working) = &mut self.working else { return Poll::Pending };
        let (result, fault) = ready!(Pin::new(working).poll(cx)).map_err(|_| Broken::Crowded)?;
        job.faults.extend(
            fault.map(|fault| format!("the sitemap {} passes unfiltered: {fault}", job.target)),
        );
        Poll::Ready(Ok(job.send(&result, reading)))
    }

    /// Reads the body whole, unless it is no sitemap or too large.
    fn poll_whole<B: Body<Data = Bytes>>(
        &mut self,
        job: &mut Job,
        reading: &mut Reading<B>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<bool, Broken>> {
        if !self.is_sitemap {
            if reading.status != StatusCode::OK || !reading::is_readable(&reading.fields) {
                return Poll::Ready(Ok(false));
            }
            ready!(reading.poll_past(START, cx))?;
            let mut start = Vec::new();
            drop(message::gzip::unpack(&reading.bytes, START, &mut start));
            let is_named = job.is_named();
            if !(sitemap::starts_as_one(&start) || is_named && is_xml(&job.target)) {
                job.memory.named.insert(job.key(job.target.clone()), (is_named, 0));
                return Poll::Ready(Ok(false));
            }
            job.note_sitemap(&job.target);
            self.is_sitemap = true;
        }
        let length = reading
            .fields
            .get(CONTENT_LENGTH)
            .and_then(|it| it.to_str().ok()?.parse::<usize>().ok());
        if length.is_none_or(|length| length <= LARGEST_FILE) {
            ready!(reading.poll_past(SMALL, cx))?;
            if reading.rest.is_some() {
                ready!(self.poll_turn(job, true, cx))?;
                reading
                    .bytes
                    .reserve_exact(length.unwrap_or(0).saturating_sub(reading.bytes.len()));
                ready!(reading.poll_past(LARGEST_FILE, cx))?;
            }
        }
        if reading.rest.is_some() {
            job.faults.push(format!("the sitemap {} passes unfiltered: {TOO_LARGE}", job.target));
        }
        Poll::Ready(Ok(reading.rest.is_none()))
    }

    fn poll_turn(
        &mut self,
        job: &Job,
        is_large: bool,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Broken>> {
        if self.turn.is_none() {
            let queued = self.queued.get_or_insert_with(|| {
                Box::pin(job.memory.turns[usize::from(is_large)].acquire_arc())
            });
            self.turn = Some(ready!(queued.as_mut().poll(cx)));
        }
        Poll::Ready(if is_large && job.memory.held.total() > MOST_HELD {
            Err(Broken::Crowded)
        } else {
            Ok(())
        })
    }

    fn unchanged<B>(&mut self, job: &Job, reading: &mut Reading<B>) -> Response<ResponseBody<B>> {
        let start = job.memory.held.hold(std::mem::take(&mut reading.bytes));
        self.turn = None;
        let mut response = Response::new(ResponseBody::resumed(start, reading.rest.take()));
        (*response.status_mut(), *response.headers_mut()) =
            (reading.status, std::mem::take(&mut reading.fields));
        if job.asked.is_some() {
            response.headers_mut().remove(ACCEPT_RANGES);
        }
        match response.headers().get(ETAG).filter(|_| reading.status == StatusCode::OK).cloned() {
            Some(etag) => job
                .conditional(response, &Validators { etag, modified: None, is_date_shared: false }),
            None => response,
        }
    }
}

const TOO_LARGE: &str = "it is over the protocol's limit of 50 MB";

/// `None` where nothing is taken out. The result is packed as `bytes` were.
fn filtered(
    bytes: &[u8],
    filter: &Filter<'_>,
    found_child: impl Fn(&str),
) -> Result<Option<Vec<u8>>, String> {
    let mut unpacked = Vec::new();
    let layers = match bytes.starts_with(b"\x1f\x8b") {
        true => message::gzip::unpack(bytes, LARGEST_FILE + 1, &mut unpacked)
            .map_err(|error| format!("its gzip is damaged: {error}"))?,
        false => 0,
    };
    let plain = Some(if layers > 0 { &unpacked } else { bytes })
        .filter(|it| it.len() <= LARGEST_FILE)
        .ok_or(TOO_LARGE)?;
    let text = str::from_utf8(plain).map_err(|_| "it is not UTF-8")?;
    let Some(mut kept) = sitemap::retain(text, |url| filter.keeps(url), found_child)? else {
        return Ok(None);
    };
    for _ in 0..layers {
        let mut packer = GzEncoder::new(Vec::new(), Compression::new(2));
        kept = packer
            .write_all(&kept)
            .and_then(|()| packer.finish())
            .map_err(|error| error.to_string())?;
    }
    Ok(Some(kept))
}

fn note(memory: &super::Memory, site: &Arc<str>, url: &str) {
    Address::parse(url)
        .into_iter()
        .for_each(|it| memory.named.insert((Arc::clone(site), it.target), (true, 0)));
}

fn is_about_bytes(name: &str) -> bool {
    matches!(name, "etag" | "last-modified" | "content-length" | "accept-ranges" | "content-md5")
        || name.ends_with("digest")
}
