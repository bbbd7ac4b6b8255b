//! A site's generated robots.txt, ready to serve, and the bans that it enforces.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, ETAG};
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use xxhash_rust::xxh3::xxh3_64;

use crate::config::source::Span;
use crate::message::answer;
use crate::message::conditions::{self, Selection, Validators};
use crate::pattern::path::{Target, join_target};
use crate::robots::agent::{Agent, Names};
use crate::robots::crawlers;
use crate::robots::file::RobotsTxt;
use crate::robots::pattern::Pattern;
use crate::robots::rules::Rules;

/// No more than a pattern must have escaped.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%').add(b'?');

/// Where the policy gives a robots.txt rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Written {
    pub(crate) span: Span,
    pub(crate) line: usize,
}

#[derive(Debug)]
pub(crate) struct GeneratedRobots {
    pub(crate) file: RobotsTxt<Written>,
    pub(crate) text: Bytes,
    validators: Validators,
    length: HeaderValue,
    /// The names of `file`'s groups, in their order. `None` where nothing is enforced.
    names: Option<Names>,
    /// By the name of each crawler that reads a group with `enforce`: that group's enforced bans
    /// and all its allows.
    enforced: HashMap<String, Arc<Rules<Written>>>,
}

impl GeneratedRobots {
    /// `enforced` gives, by a group's name, the bans that its readers are held to and all its allows.
    pub(super) fn new(
        file: RobotsTxt<Written>,
        enforced: &HashMap<&str, Arc<Rules<Written>>>,
    ) -> Self {
        enforced.values().for_each(|rules| rules.prepare());
        let groups = || file.groups().iter().map(|group| group.name.as_str());
        let readers = crawlers::table().iter().map(|it| it.name.as_str()).chain(groups());
        let held = readers.take_while(|_| !enforced.is_empty()).filter_map(|name| {
            Some((name.to_owned(), Arc::clone(enforced.get(&*file.group_for(name)?.name)?)))
        });
        let text = Bytes::from(file.render());
        let etag = format!("\"{:016x}\"", xxh3_64(&text));
        let etag = HeaderValue::try_from(etag).expect("hexadecimal digits are a valid value");
        Self {
            names: (!enforced.is_empty()).then(|| Names::new(groups())),
            enforced: held.collect(),
            file,
            validators: Validators { etag, modified: None, is_date_shared: false },
            length: text.len().into(),
            text,
        }
    }

    /// Takes the request's fields, and reuses their map for the response.
    pub(super) fn respond(&self, request: &mut Parts) -> Response<Bytes> {
        if !answer::is_read(&request.method) {
            return answer::plain(StatusCode::METHOD_NOT_ALLOWED);
        }
        let selection = conditions::select(request, &self.validators, None);
        let mut response = Response::new(Bytes::new());
        *response.headers_mut() = std::mem::take(&mut request.headers);
        response.headers_mut().clear();
        match selection {
            Selection::Refused(refusal) => return *refusal,
            Selection::NotModified => *response.status_mut() = StatusCode::NOT_MODIFIED,
            Selection::Whole | Selection::Part(_) => {
                *response.body_mut() = self.text.clone();
                response.headers_mut().insert(CONTENT_TYPE, answer::PLAIN_TEXT);
                response.headers_mut().insert(CONTENT_LENGTH, self.length.clone());
            }
        }
        response.headers_mut().insert(ETAG, self.validators.etag.clone());
        response
            .headers_mut()
            .insert(CACHE_CONTROL, HeaderValue::from_static("public, max-age=300"));
        response
    }

    /// The enforced rules of the one crawler that a client claims to be. A known crawler is never
    /// taken for another name in its User-Agent, so a group for `Chrome` cannot catch Googlebot.
    pub(crate) fn enforced_on(&self, agent: &Agent<'_>) -> Option<&Arc<Rules<Written>>> {
        let names = self.names.as_ref()?;
        self.enforced.get(match agent.known() {
            Some(crawler) => &crawler.name,
            None => &self.file.groups()[names.claimed_by(agent.text)?].name,
        })
    }

    /// Whether this client is held to a ban on this path and query.
    pub(crate) fn refuses(&self, agent: &Agent<'_>, target: &Target<'_>) -> bool {
        self.enforced_on(agent).is_some_and(|rules| {
            let as_sent = rules.deciding(&target.as_sent());
            // `/%70rivate/` and `//private/` fetch the same file as `/private/`, so that counts too,
            // unless the allow that opened it is only written with escapes.
            let plain = percent_encode(target.path.as_bytes(), ESCAPED).to_string();
            let plain = join_target(&plain, target.query.raw);
            let reopens = |allow: &Pattern, ban: &Pattern| {
                let decoded: Vec<u8> = percent_decode_str(allow.as_str()).collect();
                let respelt = percent_encode(&decoded, ESCAPED).to_string().replace("%3F", "?");
                allow.len() >= ban.len() && Pattern::as_found(respelt.as_bytes()).matches(&plain)
            };
            as_sent.is_some_and(|rule| !rule.allow)
                || rules.ban(&plain).is_some_and(|ban| {
                    !as_sent.is_some_and(|allow| reopens(&allow.pattern, &ban.pattern))
                })
        })
    }
}
