//! The finished report, as `--json` prints it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::removals::Removal;
use super::tally::{Counts, Tally};
use crate::robots::crawlers::{self, SETS};

const MOST_LISTED: usize = 100;

#[derive(Serialize)]
pub(crate) struct Summary {
    pub(super) lines: u64,
    pub(super) unreadable: u64,
    pub(super) requests: u64,
    pub(super) from: Option<Timestamp>,
    pub(super) to: Option<Timestamp>,
    pub(super) judged_by_policy: bool,
    /// The busiest first.
    pub(super) crawlers: Vec<OneCrawler>,
    pub(super) sets: Vec<Group>,
    pub(super) unknown_bots: Vec<Bot>,
    pub(super) not_found: Vec<Url>,
    pub(super) removals: Vec<Removal>,
    #[serde(skip)]
    pub(super) has_policy: bool,
    #[serde(skip)]
    pub(super) has_ranges: bool,
    #[serde(skip)]
    pub(super) other_host: Option<String>,
}

/// A crawler or a set.
#[derive(Serialize)]
pub(super) struct Group {
    pub(super) name: &'static str,
    #[serde(flatten)]
    pub(super) counts: Counts,
    /// In UTC.
    pub(super) days: BTreeMap<Date, Counts>,
}

#[derive(Serialize)]
pub(super) struct OneCrawler {
    #[serde(flatten)]
    pub(super) group: Group,
    pub(super) set: Option<&'static str>,
    #[serde(skip)]
    pub(super) purpose: &'static str,
    pub(super) acts_for_user: bool,
    pub(super) banned_urls: Vec<Url>,
}

#[derive(Serialize)]
pub(super) struct Url {
    pub(super) url: String,
    pub(super) requests: u64,
}

#[derive(Serialize)]
pub(super) struct Bot {
    pub(super) user_agent: String,
    pub(super) requests: u64,
}

impl Summary {
    pub(crate) fn new(tally: Tally<'_>) -> Self {
        let mut banned = BTreeMap::<_, Vec<_>>::new();
        for (crawler, url, requests) in tally.banned_urls.sorted() {
            let urls = banned.entry(crawler).or_default();
            urls.extend((urls.len() < MOST_LISTED).then_some(Url { url, requests }));
        }
        let date = |day: i64| {
            Some(TimeZone::UTC.to_datetime(Timestamp::from_second(day * 86_400).ok()?).date())
        };
        let crawlers = crawlers::table().iter().filter_map(|crawler| {
            let days = tally
                .crawlers
                .get(&*crawler.name)?
                .iter()
                .filter_map(|(day, it)| Some((date(*day)?, it)));
            Some(OneCrawler {
                group: Group::of(&crawler.name, days),
                set: crawler.set(),
                purpose: &crawler.purpose,
                acts_for_user: matches!(&*crawler.purpose, "ai-user" | "preview"),
                banned_urls: banned.remove(&*crawler.name).unwrap_or_default(),
            })
        });
        let mut crawlers: Vec<_> = crawlers.collect();
        crawlers.sort_by_key(|it| Reverse(it.group.counts.requests));
        let sets = SETS.iter().map(|&set| {
            let members = crawlers.iter().filter(|it| it.set == Some(set));
            Group::of(
                set,
                members.flat_map(|it| &it.group.days).map(|(day, counts)| (*day, counts)),
            )
        });
        let bots =
            tally.bots.sorted().map(|((), user_agent, requests)| Bot { user_agent, requests });
        let missing = tally.missing_urls.sorted().map(|((), url, requests)| Url { url, requests });
        Self {
            lines: tally.lines,
            unreadable: tally.unreadable,
            requests: tally.requests,
            from: tally.period.map(|it| it.0),
            to: tally.period.map(|it| it.1),
            judged_by_policy: tally.is_judged_by_policy,
            sets: sets.filter(|it| it.counts.requests > 0).collect(),
            crawlers,
            unknown_bots: bots.take(MOST_LISTED).collect(),
            not_found: missing.take(MOST_LISTED).collect(),
            removals: tally.removals.all,
            has_policy: tally.judge.checked.is_some(),
            has_ranges: !tally.judge.ranges.is_empty(),
            other_host: tally.other_host,
        }
    }

    /// All the crawlers together.
    pub(super) fn total(&self) -> Counts {
        let mut total = Counts::default();
        self.crawlers.iter().for_each(|it| total.add(&it.group.counts));
        total
    }

    pub(crate) fn period(&self) -> String {
        match self.from.zip(self.to) {
            Some((from, to)) => {
                format!("{} to {}", from.strftime("%Y-%m-%d"), to.strftime("%Y-%m-%d"))
            }
            None => "no requests".to_owned(),
        }
    }
}

impl Group {
    fn of<'a>(name: &'static str, days: impl Iterator<Item = (Date, &'a Counts)>) -> Self {
        let mut group = Self { name, counts: Counts::default(), days: BTreeMap::new() };
        for (day, counts) in days {
            group.counts.add(counts);
            group.days.entry(day).or_default().add(counts);
        }
        group
    }
}
