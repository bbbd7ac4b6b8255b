//! One crawler's rules from both sources, as one list that a longest-match parser reads right.
//!
//! Taken together, the two lists are right wherever the longest match is not one of the site's
//! allows. There the policy's shorter rules must decide, so each is repeated for the URLs that it
//! shares with that allow. A pattern's length is its priority, and a spare `*` makes one longer.

use crate::robots::pattern::Pattern;
use crate::robots::rules::{Rule, Rules};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum From {
    /// What Google derives from the site's allow for an index file. It has no line to remove.
    Implied,
    Site,
    Policy,
    /// The URLs that a rule of the policy's shares with an allow of the site's.
    Shared,
    /// A rule of either, made longer.
    Lengthened,
}

pub(super) type Line = Rule<From>;

/// `None` if no list can say it exactly, or if that would take more than `budget` steps. With
/// `may_omit`, the site's own lines will not be read beside the result.
pub(super) fn merge(
    site: &[Line],
    own: &[Line],
    may_omit: bool,
    budget: &mut usize,
) -> Option<Vec<Line>> {
    let mut own = with_implied(own, From::Policy);
    own.sort_by_key(|rule| std::cmp::Reverse(rank(rule)));
    let site = with_implied(&without_redundant(site, &own), From::Implied);
    let mut all: Vec<_> = site.iter().chain(&own).collect();
    all.sort_by_key(|rule| rank(rule));
    let (mut merged, mut raised, mut has_omitted) = (Vec::new(), Vec::new(), false);
    for rule in all {
        if !rule.allow || rule.source == From::Policy {
            merged.push(outranking(rule.clone(), 0, &mut raised, budget)?);
            continue;
        }
        let lower = &own[own.partition_point(|it| rank(it) > rank(rule))..];
        *budget = budget.checked_sub(lower.len())?;
        let overlapping: Vec<_> =
            lower.iter().filter(|it| it.pattern.overlaps(&rule.pattern)).collect();
        let covering =
            overlapping.iter().position(|it| it.pattern.matches(&rule.pattern.symbolic()));
        let is_banned = covering.is_some_and(|at| !overlapping[at].allow);
        let mut above = Vec::new();
        if is_banned && may_omit && rule.source == From::Site {
            has_omitted = true;
        } else {
            merged.push(outranking(rule.clone(), 0, &mut raised, budget)?);
            above.extend(is_banned.then(|| (false, rule.pattern.clone())));
        }
        let partial = overlapping[..covering.unwrap_or(overlapping.len())].iter().rev();
        for other in partial.skip_while(|it| it.allow != is_banned) {
            above.extend(
                rule.pattern
                    .shared_with(&other.pattern, budget)?
                    .into_iter()
                    .map(|it| (other.allow, it)),
            );
        }
        for (allow, pattern) in above {
            let least = rule.pattern.len() + usize::from(!allow);
            merged.push(outranking(
                Rule { allow, pattern, source: From::Shared },
                least,
                &mut raised,
                budget,
            )?);
        }
    }
    merged.retain(|rule| has_omitted || rule.source != From::Implied);
    Some(merged)
}

/// Bans all that [`merge`] would and perhaps more, by leaving out each allow of the site's that is
/// long enough to cancel a ban of the policy's.
pub(super) fn cautious(site: &[Line], own: &[Line]) -> Vec<Line> {
    let shortest =
        own.iter().filter(|it| !it.allow).map(|it| it.pattern.len()).min().unwrap_or(usize::MAX);
    site.iter()
        .filter(|rule| !rule.allow || rule.pattern.len() < shortest)
        .chain(own)
        .cloned()
        .collect()
}

/// The fewest lines that keep the policy's bans and open the `lifted` ones, read beside the site's
/// own lines. The policy's allows may lose to its bans.
pub(super) fn terse(
    site: &[Line],
    own: &[Line],
    lifted: impl Iterator<Item = Pattern>,
) -> Vec<Line> {
    let mut rules: Vec<_> =
        lifted.map(|pattern| Rule { allow: true, pattern, source: From::Shared }).collect();
    let longest = site
        .iter()
        .chain(&rules)
        .filter(|it| it.allow)
        .map(|it| it.pattern.len())
        .max()
        .unwrap_or(0);
    rules.extend(own.iter().map(|rule| {
        let longer = (!rule.allow && rule.pattern.len() <= longest)
            .then(|| rule.pattern.lengthened(longest + 1));
        Rule { pattern: longer.flatten().unwrap_or_else(|| rule.pattern.clone()), ..rule.clone() }
    }));
    rules
}

fn rank(rule: &Line) -> (usize, bool, From) {
    (rule.pattern.len(), rule.allow, rule.source)
}

fn with_implied(rules: &[Line], source: From) -> Vec<Line> {
    let implied = rules
        .iter()
        .filter_map(|rule| Some(Rule { allow: true, pattern: rule.folder_allowed()?, source }));
    rules.iter().cloned().chain(implied).collect()
}

/// So a crawler that the policy bans from everything gets one line, and no copy of the site's bans.
fn without_redundant(site: &[Line], own: &[Line]) -> Vec<Line> {
    let bans = Rules::new(if own.iter().any(|it| it.allow) { Vec::new() } else { own.to_vec() });
    site.iter()
        .filter(|rule| rule.allow || bans.covering(&rule.pattern).is_empty())
        .cloned()
        .collect()
}

/// Lengthens a rule to `least`, and until it wins over each of those `raised` before it.
fn outranking(
    mut rule: Line,
    least: usize,
    raised: &mut Vec<Line>,
    budget: &mut usize,
) -> Option<Line> {
    *budget = budget.checked_sub(raised.len() + 1)?;
    // Such an allow has the policy's rules repeated above it anyway.
    let is_sites_allow = rule.allow && rule.source <= From::Site;
    let rivals =
        raised.iter().filter(|it| it.allow != rule.allow && it.pattern.len() >= rule.pattern.len());
    let rivals = rivals.filter(|it| {
        !(is_sites_allow && it.source == From::Shared) && it.pattern.overlaps(&rule.pattern)
    });
    let needed =
        rivals.map(|it| it.pattern.len() + usize::from(!rule.allow)).fold(least, usize::max);
    if needed > rule.pattern.len() {
        rule.pattern = Pattern::lengthened(&rule.pattern, needed)?;
        rule.source = if rule.source == From::Shared { From::Shared } else { From::Lengthened };
    }
    raised.extend((rule.source >= From::Shared).then(|| rule.clone()));
    Some(rule)
}
