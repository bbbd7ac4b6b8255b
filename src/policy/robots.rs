//! A site's generated robots.txt, ready to serve, and the bans that it enforces.

use std::sync::Arc;

use crate::config::source::Cited;
use crate::message::answer;
use crate::message::conditions::{self, Selection, Validators};
use crate::pattern::path::{Target, join_target};
use crate::robots::agent::{Agent, Names};
use crate::robots::crawlers;
use crate::robots::file::RobotsTxt;
use crate::robots::pattern::Pattern;
use crate::robots::rules::Rules;
use bytes::Bytes;
use foldhash::HashMap;
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, ETAG};
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};

/// No more than a pattern must have escaped.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%').add(b'?');

/// A robots.txt as it is sent.
#[derive(Debug)]
pub(crate) struct RobotsText {
    text: Bytes,
    validators: Validators,
    length: HeaderValue,
}

#[derive(Debug)]
pub(crate) struct GeneratedRobots {
    pub(crate) file: RobotsTxt<Cited>,
    pub(crate) text: RobotsText,
    /// The names of `file`'s groups, in their order. `None` where nothing is enforced.
    names: Option<Names>,
    /// By the name of each crawler that reads a group with `enforce`: that group's enforced bans
    /// and all its allows.
    enforced: HashMap<String, Arc<Rules<Cited>>>,
}

impl GeneratedRobots {
    /// `enforced` gives, by a group's name, the bans that its readers are held to and all its allows.
    pub(super) fn new(file: RobotsTxt<Cited>, enforced: &HashMap<&str, Arc<Rules<Cited>>>) -> Self {
        enforced.values().for_each(|rules| rules.prepare());
        let groups = || file.groups().iter().map(|group| group.name.as_str());
        let readers = crawlers::table().iter().map(|it| it.name.as_str()).chain(groups());
        let held = readers.take_while(|_| !enforced.is_empty()).filter_map(|name| {
            Some((name.to_owned(), Arc::clone(enforced.get(&*file.group_for(name)?.name)?)))
        });
        let (names, enforced) =
            ((!enforced.is_empty()).then(|| Names::new(groups())), held.collect());
        Self { text: RobotsText::new(file.render().into()), file, names, enforced }
    }

    /// One that is only judged, and enforces nothing.
    pub(super) fn of_text(file: RobotsTxt<Cited>, text: Bytes) -> Self {
        Self { file, text: RobotsText::new(text), names: None, enforced: HashMap::default() }
    }
}

impl std::ops::Deref for RobotsText {
    type Target = Bytes;

    fn deref(&self) -> &Bytes {
        &self.text
    }
}

impl RobotsText {
    pub(crate) fn new(text: Bytes) -> Self {
        Self { validators: Validators::of_content(&text), length: text.len().into(), text }
    }

    /// Takes the request's fields, and reuses their map for the response.
    pub(crate) fn respond(&self, request: &mut Parts) -> Response<Bytes> {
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
}

impl GeneratedRobots {
    /// The enforced rules of the one crawler that a client claims to be. A known crawler is never
    /// taken for another name in its User-Agent, so a group for `Chrome` cannot catch Googlebot.
    pub(crate) fn enforced_on(&self, agent: &Agent<'_>) -> Option<&Arc<Rules<Cited>>> {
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
