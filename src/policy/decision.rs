//! The decision function. Requests, `explain`, `diff`, `audit` and the lints all call it.

use std::sync::Arc;

use http::StatusCode;
use smallvec::SmallVec;

use super::canonical::Canonical;
use super::edit::validators::Marker;
use super::robots::GeneratedRobots;
use super::selected::SelectedRules;
use super::visit::{Scheme, Visit};
use super::{Policy, Site, matcher};
use crate::pattern::host::split_port;
use crate::pattern::media::Ending;

/// All that a policy does to one request. It holds no more of the policy than it needs, so a
/// request that waits does not keep a replaced one in memory.
#[derive(Debug, Default)]
pub(crate) struct Decision {
    /// `None` where the origin or the folder answers.
    pub(crate) answer: Option<Answer>,
    /// `/robots.txt` gets no rule.
    pub(crate) is_robots_txt: bool,
    /// The rules whose paths and query match. The response's type settles which of them apply.
    pub(crate) rules: SelectedRules,
    pub(crate) canonical: Option<Canonical>,
    pub(crate) drops_origin_tags: bool,
    /// The path's, for a response whose own type says nothing.
    pub(crate) ending: Ending,
    pub(super) policy_etags: bool,
    /// Set by [`Self::prepare`], where the response's validators are to be marked.
    pub(super) marker: Option<Marker>,
    /// The client holds the rest of the response, so a 206 may leave out its type.
    pub(super) resumes: bool,
}

/// A response that crawlgate makes itself.
#[derive(Debug, Clone)]
pub(crate) enum Answer {
    /// One that says no more than its status.
    Status(StatusCode),
    Redirect {
        status: StatusCode,
        location: String,
    },
    RobotsTxt(Arc<GeneratedRobots>),
}

impl Policy {
    /// Allocates only for a canonical or a redirect.
    pub(crate) fn decide(&self, visit: &Visit<'_>) -> Decision {
        let (site, target) = (&self.sites[visit.site], &visit.target);
        if target.is_too_long() {
            return Decision::answering(StatusCode::URI_TOO_LONG);
        }
        let mut decision = Decision {
            answer: to_https(site, visit).or_else(|| by_robots(site, visit)),
            is_robots_txt: target.path.is_robots_txt(),
            ..Decision::default()
        };
        if decision.is_robots_txt {
            return decision;
        }
        // `/cv.html.gz` is `/cv.html` to whoever unpacks it, so it gets that page's rules as well.
        let unpacked = target.path.unpacked();
        let mut ids = SmallVec::new();
        for path in std::iter::once(&target.path).chain(&unpacked) {
            let (matchers, sitewide) =
                ([&site.matcher, &self.shared], &mut decision.rules.sitewide);
            matcher::collect(matchers, &self.rules, path, &target.query, &mut ids, sitewide);
            decision.canonical = decision.canonical.or_else(|| site.canonicals.of(path));
        }
        ids.sort_unstable();
        ids.dedup();
        decision.rules.single.extend(ids.iter().map(|&id| Arc::clone(&self.rules[id])));
        decision.drops_origin_tags = site.drops_origin_tags;
        decision.policy_etags = site.policy_etags;
        decision.ending = Ending::of(target.path.as_bytes());
        decision
    }
}

fn to_https(site: &Site, visit: &Visit<'_>) -> Option<Answer> {
    let Scheme::Http { tls_port } = visit.scheme else { return None };
    if !site.redirect_https || visit.target.is_acme_challenge() {
        return None;
    }
    let (name, port) = split_port(visit.host);
    if name.is_empty() {
        return Some(Answer::Status(StatusCode::BAD_REQUEST));
    }
    // A client that named no port came by port 80, however that is mapped, and so leaves by 443.
    let tls_port = tls_port.filter(|&tls| tls != 443 && port.is_some_and(|port| port != "80"));
    let port = tls_port.map(|port| format!(":{port}")).unwrap_or_default();
    let location = format!("https://{name}{port}{}", visit.target.as_sent());
    Some(Answer::Redirect { status: StatusCode::PERMANENT_REDIRECT, location })
}

/// The generated robots.txt, or the 403 of a ban that it enforces.
fn by_robots(site: &Site, visit: &Visit<'_>) -> Option<Answer> {
    let robots = site.robots.as_ref()?;
    if visit.target.path.is_robots_txt() {
        return Some(Answer::RobotsTxt(Arc::clone(robots)));
    }
    robots.refuses(&visit.agent, &visit.target).then_some(Answer::Status(StatusCode::FORBIDDEN))
}

impl Decision {
    /// For a request that no rule is asked about.
    pub(crate) fn answering(status: StatusCode) -> Self {
        Self { answer: Some(Answer::Status(status)), ..Self::default() }
    }
}

impl Answer {
    /// For a GET with no condition.
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::Status(status) | Self::Redirect { status, .. } => *status,
            Self::RobotsTxt(_) => StatusCode::OK,
        }
    }
}
