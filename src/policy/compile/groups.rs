//! Merges a site's `robots` entries into one group for each crawler that they name.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::inherit;
use super::robots::Entry;
use crate::config::code::Code;
use crate::config::report::Report;
use crate::config::source::Cited;
use crate::policy::robots::GeneratedRobots;
use crate::robots::file::{Group, RobotsTxt};
use crate::robots::rules::{Rule, Rules};
use crate::robots::{LARGEST_FILE, crawlers};

/// The result for some entries over some replaced group. A set's members mostly share one.
#[derive(Clone)]
pub(super) struct Merged {
    pub(super) rules: Arc<Rules<Cited>>,
    pub(super) lines: Vec<String>,
    enforced: Option<Arc<Rules<Cited>>>,
    pub(super) is_broken: bool,
    stands_alone: bool,
}

/// `None` if the file has grown past what crawlers read.
pub(super) fn build(
    entries: &[&Entry<'_>],
    lines: Vec<String>,
    report: &mut Report,
) -> Option<GeneratedRobots> {
    // Each name as first written, with the positions of its entries. There is always a `*` group.
    let mut named: Vec<(&str, Vec<usize>)> = vec![("*", Vec::new())];
    let mut positions: HashMap<String, usize> = [("*".to_owned(), 0)].into_iter().collect();
    for (position, entry) in entries.iter().enumerate() {
        for &name in &entry.names {
            let at = *positions.entry(name.to_ascii_lowercase()).or_insert(named.len());
            if at == named.len() {
                named.push((name, Vec::new()));
            }
            named[at].1.push(position);
        }
    }
    // A crawler that is taken out of a set must not fall back to a group that the set makes, as
    // Google-Extended would to `__usage_ai-training`. So it gets a copy of the group after that.
    let is_spared_by = |name: &str, entry: usize| {
        entries[entry].excepted.iter().any(|it| it.eq_ignore_ascii_case(name))
    };
    for &name in entries.iter().flat_map(|entry| &entry.excepted) {
        let read = crawlers::groups_of(name).find_map(|it| positions.get(&it.to_ascii_lowercase()));
        if read.is_some_and(|&at| named[at].1.iter().any(|&entry| is_spared_by(name, entry))) {
            positions.insert(name.to_ascii_lowercase(), named.len());
            named.push((name, Vec::new()));
        }
    }
    // A group is merged after those it may inherit from.
    let mut order: Vec<usize> = (0..named.len()).collect();
    order.sort_by_cached_key(|&at| (at != 0, crawlers::groups_of(named[at].0).count()));
    let mut merged: Vec<Option<Merged>> = vec![None; named.len()];
    let mut alike = HashMap::default();
    let mut size = 0;
    for at in order {
        let (name, own) = &named[at];
        let replaced = crawlers::groups_of(name)
            .skip(1)
            .filter_map(|name| positions.get(&name.to_ascii_lowercase()).copied())
            .find(|&at| !named[at].1.iter().any(|&entry| is_spared_by(name, entry)));
        let result = alike.entry((own, replaced, at == 0)).or_insert_with(|| {
            let own: Vec<_> = own.iter().map(|&position| entries[position]).collect();
            // A crawler that ignores `*` replaces nothing, but can still ask for a copy of it.
            let parent = merged[replaced.unwrap_or(0)]
                .as_ref()
                .map(|group| (named[replaced.unwrap_or(0)].0, group));
            let result = merge(name, &own, parent, replaced.is_some(), report);
            size += result
                .rules
                .iter()
                .map(|rule| rule.pattern.len() + "Allow: \n".len())
                .sum::<usize>();
            result
        });
        merged[at] = Some(result.clone());
        if size > LARGEST_FILE {
            return None;
        }
    }
    let mut groups: Vec<_> =
        named.iter().map(|(name, _)| *name).zip(merged.into_iter().flatten()).collect();
    let mut first_seen = HashMap::default();
    groups.sort_by_cached_key(|(_, group)| {
        let next = first_seen.len();
        *first_seen.entry(Arc::as_ptr(&group.rules)).or_insert(next)
    });
    let enforced =
        groups.iter().filter_map(|(name, group)| Some((*name, group.enforced.clone()?))).collect();
    let groups = groups.into_iter().map(|(name, Merged { rules, lines, stands_alone, .. })| {
        Group { stands_alone, name: name.to_owned(), rules, lines }
    });
    Some(GeneratedRobots::new(RobotsTxt::new(groups.collect(), lines), &enforced))
}

fn merge(
    name: &str,
    own: &[&Entry<'_>],
    parent: Option<(&str, &Merged)>,
    replaces_parent: bool,
    report: &mut Report,
) -> Merged {
    let mut seen = HashSet::default();
    let rules = own
        .iter()
        .flat_map(|entry| &entry.rules)
        .filter(|rule| seen.insert((rule.allow, &rule.pattern)));
    let delay = own.iter().filter_map(|entry| entry.crawl_delay).reduce(f64::max);
    let mut seen_lines = HashSet::default();
    let lines =
        own.iter().flat_map(|entry| &entry.lines).filter(|&line| seen_lines.insert(line)).cloned();
    let mut group = Merged {
        rules: Arc::new(Rules::new(rules.cloned().collect())),
        lines: delay
            .map(|seconds| format!("Crawl-delay: {seconds}"))
            .into_iter()
            .chain(lines)
            .collect(),
        enforced: None,
        stands_alone: own.iter().any(|entry| entry.inherit.is_some_and(|it| !it.value)),
        is_broken: own.iter().any(|entry| entry.is_broken),
    };
    let own_rules = Arc::clone(&group.rules);
    let inherits = if own.is_empty() { Some(true) } else { inherit::stated(name, own, report) };
    match (inherits, parent) {
        (Some(true), Some((_, parent))) => inherit::copy(parent, &mut group),
        (None, Some(parent)) if replaces_parent && !group.is_broken && !parent.1.is_broken => {
            inherit::require_if_opening(name, own[0].span, &group.rules, parent, report);
        }
        _ => {}
    }
    own_rules
        .iter()
        .filter(|rule| !rule.allow)
        .for_each(|ban| refuse_if_cancelled(ban, &group.rules, report));
    if own.iter().any(|entry| entry.enforce) {
        let bans = own
            .iter()
            .filter(|entry| entry.enforce)
            .flat_map(|entry| &entry.rules)
            .filter(|rule| !rule.allow);
        let allows = group.rules.iter().filter(|rule| rule.allow);
        group.enforced = Some(Arc::new(Rules::new(bans.chain(allows).cloned().collect())));
    }
    group
}

fn refuse_if_cancelled(ban: &Rule<Cited>, rules: &Rules<Cited>, report: &mut Report) {
    let Some(allow) = rules.cancelling(ban) else { return };
    if let Some(example) = ban.pattern.samples().find(|target| rules.ban(target).is_none()) {
        report
            .error(Code::CancelledBan, allow.source.span, format!("the allow `{}` cancels all of the ban `{}`", allow.pattern, ban.pattern))
            .related(ban.source.span, "this bans nothing")
            .example(&example, "may be fetched: the longer pattern wins, and allow wins a tie")
            .help("narrow the allow, or remove one of the two; `except_crawlers` takes a crawler out of a set");
    }
}
