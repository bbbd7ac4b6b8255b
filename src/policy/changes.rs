//! What a policy holds, so that a reload can say what has come and gone.

use std::hash::{BuildHasher, Hash};

use foldhash::{HashMap, HashSet};

use super::Policy;
use super::ids::each_rule;
use super::matcher::Matcher;
use crate::config::file::PolicyFile;

/// A hash of each entry as it was written, wherever in the file it stands. Sorted.
pub(super) fn fingerprints(file: &PolicyFile) -> Vec<u64> {
    fn each<'a>(
        site: &'a str,
        entries: impl IntoIterator<Item: Hash> + 'a,
    ) -> impl Iterator<Item = u64> + 'a {
        entries
            .into_iter()
            .map(move |entry| foldhash::fast::FixedState::default().hash_one((site, entry)))
    }
    let shared = &file.all_sites;
    let mut all: Vec<_> = each("", &shared.robots).chain(each("", &shared.tag)).collect();
    all.extend(each("", &shared.header).chain(each("", &shared.limit)));
    for (name, site) in &file.site {
        all.extend(each(name, site.noindex.filter(|it| it.value)));
        all.extend(each(name, &site.robots).chain(each(name, &site.tag)));
        all.extend(each(name, &site.canonical).chain(each(name, &site.header)));
        all.extend(each(name, &site.limit));
        all.extend(
            each(name, &site.redirect)
                .chain(each(name, &site.redirect_to))
                .chain(each(name, &site.gone)),
        );
    }
    all.sort_unstable();
    all
}

impl Policy {
    /// Such as `rules: 1 added, 0 removed; pages: 0 added, 12 removed`. An edited rule counts as both.
    pub(crate) fn changes_since(&self, old: &Self) -> String {
        let ((rules, pages), (old_rules, old_pages)) = (self.beyond(old), old.beyond(self));
        format!(
            "rules: {rules} added, {old_rules} removed; pages: {pages} added, {old_pages} removed"
        )
    }

    /// Each site's name with each of its own rules' labels, and the labels of the shared rules.
    pub(crate) fn rule_labels(&self) -> (HashSet<(&str, &str)>, HashSet<&str>) {
        let labels =
            |matcher: &Matcher| each_rule(&matcher.rules).map(|rule| &*self.rules[rule].label);
        let own = self
            .sites
            .iter()
            .flat_map(|site| labels(&site.matcher).map(|label| (&*site.name, label)));
        (own.collect(), labels(&self.shared).collect())
    }

    /// The numbers of rules and of pages that `other` lacks.
    fn beyond(&self, other: &Self) -> (usize, usize) {
        let rules =
            self.fingerprints.iter().filter(|it| other.fingerprints.binary_search(it).is_err());
        let theirs: HashMap<_, _> =
            other.sites.iter().map(|it| (&it.name, &it.matcher.pages)).collect();
        let pages =
            self.sites.iter().map(|it| it.matcher.pages.beyond(theirs.get(&it.name).copied()));
        (rules.count(), pages.sum::<usize>() + self.shared.pages.beyond(Some(&other.shared.pages)))
    }
}
