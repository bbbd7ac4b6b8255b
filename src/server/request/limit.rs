//! Limit: a crawler that is past its allowance gets 429.

use super::identify::Identity;
use crate::policy::decision::{Answer, Decision};
use crate::policy::visit::Visit;
use crate::robots::crawlers::{SEARCH_ENGINES, scopes_of};
use crate::server::services::Live;

/// crawlgate's own answers cost nothing, and a 429 for robots.txt would stop a whole crawl.
pub(super) fn limit(
    visit: &Visit<'_>,
    identity: impl FnOnce() -> Identity,
    live: &Live,
    decision: &mut Decision,
) {
    if decision.answer.is_some() || decision.is_robots_txt {
        return;
    }
    let Some((crawler, limit)) = live.policy.limit(visit.site, &visit.agent) else { return };
    let has_list = live.ranges.has_list(crawler);
    // Until its list has been fetched, impostors could keep a search engine out.
    if !has_list && scopes_of(crawler).any(|it| SEARCH_ENGINES.contains(&it)) {
        return;
    }
    let is_apart = has_list && identity().verified != Some(true);
    if let Err(wait) = live.routes[visit.site].allowances.spend(crawler, is_apart, limit.rate) {
        decision.answer = Some(Answer::TooMany { retry_after: wait.as_secs() + 1 });
        (decision.action, decision.if_missing) = (None, None);
    }
}
