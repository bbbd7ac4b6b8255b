//! What one crawler makes of one URL: the decision, put together with robots.txt.

use serde::Serialize;

use super::Policy;
use super::decision::{AppliedRules, Decision};
use super::robots::Written;
use crate::pattern::media::{self, Media};
use crate::pattern::path::split_target;
use crate::robots::rules::Rule;

/// How a URL can appear in search.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Indexing {
    Allowed,
    Noindex,
    /// A banned URL shows no header, and can still be listed from links to it.
    UrlOnly,
}

impl Indexing {
    pub(crate) fn new(is_banned: bool, is_noindex: bool) -> Self {
        match (is_banned, is_noindex) {
            (true, _) => Self::UrlOnly,
            (false, true) => Self::Noindex,
            (false, false) => Self::Allowed,
        }
    }
}

impl std::fmt::Display for Indexing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The verdict on a successful response.
#[derive(Debug)]
pub(crate) struct Verdict<'a> {
    pub(crate) decision: Decision,
    /// The type that the response was taken to have.
    pub(crate) media_type: &'a str,
    pub(crate) applied: AppliedRules,
    /// `None` where robots.txt is the origin's.
    pub(crate) crawlable: Option<bool>,
    pub(crate) robots_rule: Option<&'a Rule<Written>>,
    /// The crawler gets 403.
    pub(crate) is_refused: bool,
    /// The position of the first rule that tells this crawler noindex.
    pub(crate) noindex_rule: Option<usize>,
    pub(crate) indexing: Indexing,
}

impl Policy {
    /// `target` is a path and query. With no `media_type` the extension decides, else it is HTML.
    pub(crate) fn verdict<'a>(
        &'a self,
        site: usize,
        target: &str,
        crawler: &str,
        media_type: Option<&'a str>,
    ) -> Verdict<'a> {
        let (path, query) = split_target(target);
        let decision = self.decide(site, path, query);
        let media_type = media_type
            .or_else(|| media::of_page(decision.ending.extension()))
            .unwrap_or("text/html");
        let applied =
            decision.applied(self, Some(&Media::new(media_type.as_bytes(), b"", &decision.ending)));
        let hides = |&rule: &usize| self.rules[rule].effect.tags.hides_from(crawler);
        let noindex_rule = applied.positions().find(hides);
        let robots = self.sites[site].robots.as_ref();
        let robots_rule = robots.and_then(|robots| robots.file.deciding(crawler, target));
        let crawlable = robots.map(|_| robots_rule.is_none_or(|rule| rule.allow));
        let is_refused = !decision.is_robots_txt
            && !decision.is_too_long
            && robots.is_some_and(|robots| robots.refuses(crawler.as_bytes(), path, query));
        let indexing = Indexing::new(crawlable == Some(false), noindex_rule.is_some());
        Verdict {
            decision,
            media_type,
            applied,
            crawlable,
            robots_rule,
            is_refused,
            noindex_rule,
            indexing,
        }
    }
}
