//! Serves the site's robots.txt of this moment, joined with the policy.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{HOST, RETRY_AFTER, USER_AGENT};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body::Body;

use super::reading::{self, Reading};
use super::{Job, Memory};
use crate::message::{self, answer};
use crate::policy::Policy;
use crate::policy::decision::SiteFile;
use crate::policy::robots::RobotsText;
use crate::policy::site_robots::LARGEST_FILE_MIB;
use crate::policy::visit::Visit;
use crate::robots::file::RobotsTxt;
use crate::robots::parse::{self, Key};

/// Crawlers read a sixteenth of this.
const LARGEST: usize = (LARGEST_FILE_MIB as usize) << 20;

#[derive(Debug)]
pub(super) struct Joined {
    /// The site's file, and the status that it came with.
    source: (StatusCode, Bytes),
    revision: String,
    pub(super) text: RobotsText,
    /// The site has no file, and the policy nothing to add.
    is_absent: bool,
    lifted: usize,
    /// `text`, once a request has been judged by it.
    parsed: OnceLock<RobotsTxt<usize>>,
}

/// Leaves nothing in a request that the client chose but its host, so that no client can make the
/// site give an answer that others are then served. Returns the request as it was.
pub(super) fn make_plain(request: &mut Parts) -> Parts {
    let (mut asked, ()) = Request::new(()).into_parts();
    let host = HeaderValue::from_str(message::host(request)).ok().filter(|it| !it.is_empty());
    asked.method = std::mem::replace(&mut request.method, Method::GET);
    asked.headers = std::mem::take(&mut request.headers);
    request.uri = Uri::from_static("/robots.txt");
    request.headers.extend(host.map(|host| (HOST, host)));
    request.headers.insert(
        USER_AGENT,
        HeaderValue::from_static(concat!("crawlgate/", env!("CARGO_PKG_VERSION"))),
    );
    // Without it, a site that is its own origin would ask itself for ever.
    for hop in asked.headers.get_all(message::CDN_LOOP) {
        request.headers.append(message::CDN_LOOP, hop.clone());
    }
    asked
}

pub(super) fn poll<B: Body<Data = Bytes>>(
    job: &mut Job,
    reading: &mut Reading<B>,
    cx: &mut Context<'_>,
) -> Poll<Response<Bytes>> {
    let (status, is_challenge) =
        (reading.status, message::is_challenge(reading.status, &reading.fields));
    // An error's body is read too, so that its connection can be used again.
    let read = ready!(reading.poll_past(if status.is_success() { LARGEST } else { 64 << 10 }, cx));
    let mut file = Vec::new();
    let outcome = match status.as_u16() {
        _ if is_challenge => Err("it answers with a challenge page".to_owned()),
        200 | 203 | 204 if !reading::is_readable(&reading.fields) => {
            Err("it has a coding that was not asked for".to_owned())
        }
        200 | 203 | 204 => read.map_err(|it| it.to_string()).and_then(|()| {
            message::gzip::unpack(&reading.bytes, LARGEST, &mut file)
                .map(drop)
                .map_err(|error| format!("its gzip is damaged: {error}"))
        }),
        400..=428 | 430..=499 => Ok(()),
        other => Err(format!("it answers {other}")),
    };
    Poll::Ready(match outcome.and_then(|()| job.join((status, file.into()))) {
        Ok(joined) => job.respond(&joined),
        Err(cause) => job.without_robots(&cause),
    })
}

impl Job {
    /// A request for the site's robots.txt, for a client that asked for something else.
    pub(crate) fn robots_request(request: &Parts) -> Parts {
        let mut copy = request.clone();
        make_plain(&mut copy);
        copy
    }

    /// The answer where the site's file cannot be had: never one that lacks its bans.
    pub(crate) fn without_robots(&mut self, cause: &str) -> Response<Bytes> {
        let last = self.last_robots();
        let instead =
            if last.is_some() { "the last good one is served" } else { "crawlers get 503" };
        self.faults.push(format!("the site's robots.txt cannot be had, so {instead}: {cause}"));
        last.map(|joined| self.respond(&joined)).unwrap_or_else(|| {
            let mut response = answer::plain(StatusCode::SERVICE_UNAVAILABLE);
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("60"));
            response
        })
    }

    /// Whether the last file that a visit's host gave bans it, once joined with the policy. `tell`
    /// hears of any fault in that.
    pub(crate) fn last_bans(
        crawler: &str,
        visit: &Visit<'_>,
        policy: &Arc<Policy>,
        memory: &Arc<Memory>,
        tell: impl Fn(&str),
    ) -> Option<bool> {
        let mut job = Self::about(SiteFile::Robots, visit, policy, None, memory);
        let joined = job.last_robots()?;
        job.faults.iter().for_each(|fault| tell(fault));
        let file = joined.parsed.get_or_init(|| RobotsTxt::parse(&joined.text, |_| true));
        Some(file.ban(crawler, &job.target).is_some())
    }

    /// Whether the site's robots.txt may be asked for where a redirect points.
    pub(crate) fn is_on_site(&self, from: &url::Url, to: &url::Url) -> bool {
        let bare =
            |url: &url::Url| url.host_str().map(|host| host.trim_start_matches("www.").to_owned());
        let owner = |url: &url::Url| url.host_str().and_then(|host| self.policy.own_site(host));
        matches!(to.scheme(), "http" | "https")
            && owner(to).map_or(bare(from) == bare(to), |site| site == self.site)
    }

    /// Whether a redirect leads to the robots.txt of another of the policy's sites.
    pub(crate) fn is_other_sites(&self, to: &url::Url) -> bool {
        to.path() == "/robots.txt"
            && to.host_str().and_then(|host| self.policy.own_site(host)).is_some()
    }

    /// The last file that this host gave, joined with the present policy.
    pub(super) fn last_robots(&mut self) -> Option<Arc<Joined>> {
        let (last, _) = self.memory.robots.get(&self.key(self.base.clone()))?;
        if last.revision == self.policy.revision() {
            self.lifted = Some(last.lifted);
            return Some(last);
        }
        self.join(last.source.clone()).ok()
    }

    fn join(&mut self, source: (StatusCode, Bytes)) -> Result<Arc<Joined>, String> {
        // The second key is the site's latest, so that each new host of a wildcard costs no join.
        let keys = [self.key(self.base.clone()), self.key(String::new())];
        let is_current =
            |it: &Arc<Joined>| it.revision == self.policy.revision() && it.source == source;
        let mut known =
            keys.iter().map(|key| self.memory.robots.get(key).map(|it| it.0).filter(is_current));
        let joined = match known.next().flatten() {
            Some(joined) => joined,
            None => {
                let joined =
                    known.next().flatten().map_or_else(|| self.join_anew(source.clone()), Ok)?;
                let size = joined.source.1.len() + joined.text.len() + 512;
                keys.into_iter()
                    .for_each(|key| self.memory.robots.insert(key, (Arc::clone(&joined), size)));
                joined
            }
        };
        self.lifted = Some(joined.lifted);
        Ok(joined)
    }

    fn join_anew(&mut self, source: (StatusCode, Bytes)) -> Result<Arc<Joined>, String> {
        let joined = self.policy.sites[self.site]
            .join_robots(&source.1)
            .map_err(|error| error.to_string())?;
        let lifted = joined
            .lifted
            .iter()
            .map(|it| format!("the site's robots.txt, line {}: {it}", it.ban.source));
        self.faults.extend(
            lifted.chain(joined.fault.map(|fault| format!("the site's robots.txt: {fault}"))),
        );
        let is_absent = joined.text.is_none() && source.0.is_client_error();
        let text = RobotsText::new(joined.text.map_or_else(|| source.1.clone(), Bytes::from));
        let named = parse::records(&text).filter(|record| record.key == Key::Sitemap);
        named.for_each(|record| self.note_sitemap(&String::from_utf8_lossy(record.value)));
        Ok(Arc::new(Joined {
            source,
            revision: self.policy.revision().to_owned(),
            text,
            is_absent,
            lifted: joined.lifted.len(),
            parsed: OnceLock::new(),
        }))
    }

    fn respond(&mut self, joined: &Joined) -> Response<Bytes> {
        match &mut self.asked {
            Some(asked) if !joined.is_absent => joined.text.respond(asked),
            _ => answer::plain(StatusCode::NOT_FOUND),
        }
    }
}
