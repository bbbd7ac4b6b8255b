//! What one crawler makes of one URL: the decision and its edits, put together with robots.txt.

use http::header::{CONTENT_TYPE, LINK};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde::Serialize;

use super::Policy;
use super::decision::{Answer, Decision};
use super::ids::{RuleId, SiteId};
use super::robots::Written;
use super::selected::AppliedRules;
use super::visit::{Scheme, Visit};
use crate::pattern::media;
use crate::pattern::path::Address;
use crate::robots::rules::Rule;
use crate::tags::X_ROBOTS_TAG;

/// How a URL can appear in search.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Indexing {
    /// The policy does not hide it. The origin or the page itself still may.
    Allowed,
    /// It is sent with noindex.
    Noindex,
    /// It is banned, so it shows no header, and can still be listed from links to it.
    UrlOnly,
}

/// Why a URL has no verdict.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UrlError {
    /// The text does not start with `/`, `http://` or `https://`.
    #[error("`{0}` is neither a URL nor a path; start it with `https://` or `/`")]
    Malformed(String),
    /// No site has this host.
    #[error("no site takes the host `{0}`, so it would get 421")]
    UnknownHost(String),
    /// A bare path was given, and the policy has this many sites.
    #[error("`{0}` could be on any of {1} sites; give the whole URL")]
    SeveralSites(String, usize),
}

/// What a crawler gets for a URL, where the origin answers 200. [`Policy::verdict`] makes one.
#[derive(Debug)]
pub struct Verdict<'a> {
    pub(crate) decision: Decision,
    /// The type that the response was taken to have.
    pub(crate) media_type: &'a str,
    /// The response's, once edited.
    fields: HeaderMap,
    pub(crate) applied: AppliedRules,
    crawlable: Option<bool>,
    pub(crate) robots_rule: Option<&'a Rule<Written>>,
    /// The first rule that keeps the page out of this crawler's index.
    pub(crate) noindex_rule: Option<RuleId>,
}

impl Policy {
    /// What `crawlgate explain` says of a URL or, for a policy with one site, a bare path. The
    /// response's type is taken from the extension, or else is HTML.
    ///
    /// ```
    /// use crawlgate::{Indexing, Policy};
    ///
    /// let policy: Policy = "[[site.main.tag]]\ntypes = 'pdf'\ndirectives = 'noindex'".parse()?;
    /// let verdict = policy.verdict("https://example.org/cv.pdf", "Googlebot")?;
    /// assert_eq!(verdict.indexing(), Indexing::Noindex);
    /// assert!(verdict.tags().eq(["noindex"]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `url` is none, or leads to no one site.
    pub fn verdict(&self, url: &str, crawler: &str) -> Result<Verdict<'_>, UrlError> {
        let address = Address::parse(url).ok_or_else(|| UrlError::Malformed(url.to_owned()))?;
        Ok(self.judge(&Visit::to(&address, self.locate(&address)?, crawler), None))
    }

    /// The site that serves an address.
    pub(crate) fn locate(&self, address: &Address) -> Result<SiteId, UrlError> {
        match &address.host {
            Some(host) => self.site_for(host).ok_or_else(|| UrlError::UnknownHost(host.clone())),
            None if self.sites.len() == 1 => Ok(SiteId::default()),
            None => Err(UrlError::SeveralSites(address.target.clone(), self.sites.len())),
        }
    }

    /// `visit` has a crawler's name for its User-Agent. With no `media_type` the extension
    /// decides, else it is HTML.
    pub(crate) fn judge<'a>(
        &'a self,
        visit: &Visit<'_>,
        media_type: Option<&'a str>,
    ) -> Verdict<'a> {
        let (decision, crawler) = (self.decide(visit), visit.agent.as_name());
        let media_type = media_type
            .or_else(|| media::of_page(decision.ending.extension()))
            .unwrap_or("text/html");
        let mut fields = HeaderMap::new();
        if decision.rules.depend_on_type() {
            fields.extend(HeaderValue::from_str(media_type).map(|it| (CONTENT_TYPE, it)));
        }
        let status = decision.answer.as_ref().map_or(StatusCode::OK, Answer::status);
        let applied = decision.edit(status, &mut fields);
        let noindex_rule =
            applied.iter().find(|it| it.effect.tags.hides_from(crawler)).map(|it| it.id);
        let robots = self.sites[visit.site].robots.as_ref();
        let robots_rule = robots.and_then(|it| it.file.deciding(crawler, &visit.target.as_sent()));
        let crawlable = robots.map(|_| robots_rule.is_none_or(|rule| rule.allow));
        Verdict { decision, media_type, fields, applied, crawlable, robots_rule, noindex_rule }
    }
}

impl<'a> Visit<'a> {
    /// A crawler's request for an address that a person gave.
    pub(crate) fn to(address: &'a Address, site: SiteId, crawler: &'a str) -> Self {
        let scheme =
            if address.is_plain_http { Scheme::Http { tls_port: None } } else { Scheme::Https };
        let host = address.host.as_deref().unwrap_or_default();
        Self { host, scheme, ..Self::by(crawler, site, &address.target) }
    }
}

impl Verdict<'_> {
    /// Whether robots.txt lets the crawler fetch it. `None` where that file is the origin's.
    #[must_use]
    pub fn crawlable(&self) -> Option<bool> {
        self.crawlable
    }

    /// How it can appear in search. An origin's own robots.txt is taken to ban nothing.
    #[must_use]
    pub fn indexing(&self) -> Indexing {
        Indexing::new(self.crawlable == Some(false), self.noindex_rule.is_some())
    }

    /// The status of crawlgate's own answer. `None` where the origin or the folder decides.
    #[must_use]
    pub fn status(&self) -> Option<StatusCode> {
        self.decision.answer.as_ref().map(Answer::status)
    }

    /// Where it redirects to.
    #[must_use]
    pub fn location(&self) -> Option<&str> {
        match &self.decision.answer {
            Some(Answer::Redirect { location, .. }) => Some(location),
            _ => None,
        }
    }

    /// The X-Robots-Tag lines that the policy adds.
    pub fn tags(&self) -> impl Iterator<Item = &str> {
        self.fields.get_all(X_ROBOTS_TAG).iter().filter_map(|line| line.to_str().ok())
    }

    /// The canonical that the policy adds.
    #[must_use]
    pub fn canonical(&self) -> Option<&str> {
        let canonical = self.decision.canonical.as_ref();
        canonical.filter(|_| self.fields.contains_key(LINK)).map(|it| it.url.as_str())
    }

    /// Whether `enforce` gives the crawler 403.
    pub(crate) fn is_refused(&self) -> bool {
        self.status() == Some(StatusCode::FORBIDDEN)
    }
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
