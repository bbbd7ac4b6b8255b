//! The site's pages by folder and by what Googlebot makes of them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::rows::Row;
use crate::pattern::path::split_target;
use crate::policy::verdict::Indexing;

/// A site that keeps everything under `/en/docs/` is split further down, until it has this many.
const ENOUGH: usize = 4;
const DEEPEST: usize = 3;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Section {
    pub(super) path: String,
    pub(crate) allowed: usize,
    pub(crate) noindex: usize,
    pub(crate) url_only: usize,
}

impl Section {
    pub(super) fn total(&self) -> usize {
        self.allowed + self.noindex + self.url_only
    }

    pub(super) fn sum<'a>(path: &str, sections: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self { path: path.to_owned(), ..Self::default() };
        for section in sections {
            sum.allowed += section.allowed;
            sum.noindex += section.noindex;
            sum.url_only += section.url_only;
        }
        sum
    }
}

/// The largest first. Redirects, errors and embedded files are no pages.
pub(super) fn of(rows: &[Row<'_>]) -> Vec<Section> {
    let pages = rows.iter().filter(|row| !row.is_embedded).filter_map(|row| {
        let indexing =
            row.indexing.filter(|it| !matches!(it, Indexing::Redirect | Indexing::Gone))?;
        let path = &row.url[row.url.match_indices('/').nth(2)?.0..];
        Some((split_target(path).0, indexing))
    });
    let verdicts: Vec<_> = pages.collect();
    let mut splits = (1..=DEEPEST).map(|depth| split(&verdicts, depth));
    let mut sections = splits.find(|it| it.len() >= ENOUGH).unwrap_or_else(|| split(&verdicts, 1));
    sections.sort_by_key(|section| std::cmp::Reverse(section.total()));
    sections
}

fn split(verdicts: &[(&str, Indexing)], depth: usize) -> Vec<Section> {
    let mut sections = BTreeMap::<&str, Section>::new();
    for (url, indexing) in verdicts {
        let end = url.match_indices('/').take(depth + 1).last().map_or(0, |(at, _)| at + 1);
        let path = &url[..end];
        let section = sections.entry(path).or_insert_with(|| Section::sum(path, []));
        *match indexing {
            Indexing::Allowed => &mut section.allowed,
            Indexing::Noindex | Indexing::Redirect | Indexing::Gone => &mut section.noindex,
            Indexing::UrlOnly => &mut section.url_only,
        } += 1;
    }
    sections.into_values().collect()
}
