//! How fast each crawler may ask. Only the daemon counts; the layer ignores these.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::Policy;
use super::ids::SiteId;
use crate::config::source::Cited;
use crate::pattern::mistake::Mistake;
use crate::robots::agent::{Agent, Names};

/// So many requests in a period, all of which may come at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Rate {
    pub(crate) requests: u32,
    pub(crate) period: Duration,
}

#[derive(Debug)]
pub(crate) struct Limit {
    pub(crate) rate: Rate,
    /// The rate as it is written.
    pub(crate) text: String,
    pub(crate) cited: Cited,
}

/// One site's, or those of `all_sites`.
#[derive(Debug, Default)]
pub(crate) struct Limits {
    by_crawler: HashMap<Arc<str>, Arc<Limit>>,
    /// The names that are not in the built-in table.
    unknown: Option<(Names, Vec<Arc<str>>)>,
}

impl Rate {
    pub(super) fn parse(text: &str) -> Result<Self, Mistake> {
        let parsed = text.to_ascii_lowercase().split_once('/').and_then(|(requests, unit)| {
            let seconds = match unit.trim() {
                "s" | "sec" | "second" => 1,
                "m" | "min" | "minute" => 60,
                "h" | "hr" | "hour" => 3600,
                "d" | "day" => 86_400,
                _ => return None,
            };
            let requests =
                requests.trim().parse().ok().filter(|it| (1..=1_000_000).contains(it))?;
            Some(Self { requests, period: Duration::from_secs(seconds) })
        });
        parsed.ok_or_else(|| {
            Mistake::new(
                format!("`{text}` is not a rate of 1 to 1000000 requests"),
                "write it like `2/s`, `60/min`, `1000/h` or `5000/day`; to keep a crawler out, ban it with `enforce`",
            )
        })
    }
}

impl Limits {
    pub(super) fn new(by_crawler: HashMap<Arc<str>, Arc<Limit>>) -> Self {
        let unknown: Vec<_> = by_crawler
            .keys()
            .filter(|it| crate::robots::crawlers::known(it).is_none())
            .cloned()
            .collect();
        let unknown =
            (!unknown.is_empty()).then(|| (Names::new(unknown.iter().map(|it| &**it)), unknown));
        Self { by_crawler, unknown }
    }

    fn on(&self, agent: &Agent<'_>) -> Option<(&Arc<str>, &Arc<Limit>)> {
        if self.by_crawler.is_empty() {
            return None;
        }
        self.by_crawler.get_key_value(match agent.known() {
            Some(crawler) => &*crawler.name,
            None => self
                .unknown
                .as_ref()
                .and_then(|(names, all)| Some(&*all[names.claimed_by(agent.text)?]))?,
        })
    }
}

impl Policy {
    /// The crawler that a client claims to be and its limit, if it has one on this site.
    pub(crate) fn limit(&self, site: SiteId, agent: &Agent<'_>) -> Option<(&Arc<str>, &Limit)> {
        let found = self.sites[site].limits.on(agent).or_else(|| self.shared_limits.on(agent));
        found.map(|(crawler, limit)| (crawler, &**limit))
    }

    /// Every crawler that has a limit on this site, some perhaps twice.
    pub(crate) fn limited(&self, site: SiteId) -> impl Iterator<Item = &Arc<str>> {
        self.sites[site].limits.by_crawler.keys().chain(self.shared_limits.by_crawler.keys())
    }
}
