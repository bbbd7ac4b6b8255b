//! What each limited crawler has spent on each site. A rate is met by the generic cell rate
//! algorithm, so an allowance is one number that all workers share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::policy::limits::Rate;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// One site's. Its keys come from the policy, so no client can add to it.
#[derive(Debug, Default)]
pub(in crate::server) struct Allowances(HashMap<Arc<str>, Arc<[Allowance; 2]>>);

/// The nanosecond since [`START`] at which it will be whole again.
#[derive(Debug, Default)]
struct Allowance(AtomicU64);

impl Allowances {
    /// A crawler keeps what it had spent `before`.
    pub(super) fn new<'a>(
        crawlers: impl Iterator<Item = &'a Arc<str>>,
        before: Option<&Self>,
    ) -> Self {
        let kept = |name| before.and_then(|it| it.0.get(name)).cloned().unwrap_or_default();
        Self(crawlers.map(|name| (Arc::clone(name), kept(name))).collect())
    }

    /// Takes one request from a crawler's allowance, or from the one that its impostors share. The
    /// error is how long it must wait.
    pub(in crate::server) fn spend(
        &self,
        crawler: &str,
        is_apart: bool,
        rate: Rate,
    ) -> Result<(), Duration> {
        let Some(pair) = self.0.get(crawler) else { return Ok(()) };
        pair[usize::from(is_apart)].spend(rate, START.elapsed())
    }
}

impl Allowance {
    fn spend(&self, rate: Rate, now: Duration) -> Result<(), Duration> {
        let (now, period) = (now.as_nanos() as u64, rate.period.as_nanos() as u64);
        let cost = period / u64::from(rate.requests);
        // A reload may have shortened the period, and no debt is longer than that.
        self.0.fetch_min(now + period + cost, Relaxed);
        let after = |whole_at: u64| whole_at.max(now) + cost;
        let spent = self
            .0
            .fetch_update(Relaxed, Relaxed, |it| Some(after(it)).filter(|it| *it <= now + period));
        spent.map(drop).map_err(|whole_at| Duration::from_nanos(after(whole_at) - now - period))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_one_periods_worth_and_then_the_rate_holds() {
        let (allowance, rate) =
            (Allowance::default(), Rate { requests: 7, period: Duration::from_secs(60) });
        let granted = |second| {
            (0..100).filter(|_| allowance.spend(rate, Duration::from_secs(second)).is_ok()).count()
        };
        assert_eq!([0, 8, 9, 18, 1000].map(granted), [7, 0, 1, 1, 7]);
        let wait = allowance.spend(rate, Duration::from_secs(1000)).unwrap_err();
        assert!(
            allowance.spend(rate, Duration::from_secs(1000) + wait).is_ok() && wait.as_secs() == 8
        );
    }
}
