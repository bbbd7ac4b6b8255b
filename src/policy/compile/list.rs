//! The lines of each `paths_file`.

use super::site::page;
use crate::config::code::Code;
use crate::config::diagnostic::Severity;
use crate::config::document::Document;
use crate::config::report::Report;
use crate::config::source::{Source, Span};
use crate::pattern::mistake::Mistake;
use crate::pattern::pages::PageSet;
use crate::policy::Policy;
use crate::policy::outline::Outline;

/// A line of a list: the site it is for, or `None` for all, and its path and query.
type Listed = Result<(Option<usize>, String), Mistake>;

/// Reads a list that belongs to `site` or, with `None`, to `all_sites`.
pub(in crate::policy) fn entries(
    policy: &Policy,
    list: &Source,
    site: Option<usize>,
) -> impl Iterator<Item = (Span, Listed)> {
    crate::config::list::pages(list).map(move |(span, text)| {
        (span, page(&text).and_then(|page| Ok((policy.site_of(&page, site)?, page.target))))
    })
}

pub(super) fn add_pages(
    policy: &mut Policy,
    outline: &Outline,
    document: &Document,
    report: &mut Report,
) {
    // The sites' sets, then the shared one. They are apart from the policy while it is being read.
    let mut sets: Vec<_> =
        std::iter::repeat_with(PageSet::default).take(policy.sites.len() + 1).collect();
    for (owner, rule) in outline.owned_rules() {
        let Some(list) = outline.rules[rule].list(document) else { continue };
        for (span, listed) in entries(policy, list, owner) {
            match listed {
                Ok((site, target)) => {
                    sets[site.unwrap_or(policy.sites.len())].insert(&target, rule as u32)
                }
                Err(Mistake { problem, fix, .. }) => report
                    .add(Severity::Error, Code::BadListLine, Some((list, span)), &problem)
                    .help(fix),
            }
        }
    }
    let matchers =
        policy.sites.iter_mut().map(|site| &mut site.matcher).chain([&mut policy.shared]);
    matchers.zip(sets).for_each(|(matcher, pages)| matcher.pages = pages);
}
