//! The site's pages by folder and by what Googlebot makes of them.

use std::collections::BTreeMap;

use serde::Serialize;
use url::Url;

use super::crawl::Crawl;
use crate::policy::verdict::Indexing;
use crate::robots::crawlers::SEARCH_ENGINES;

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
pub(super) fn of(crawl: &Crawl) -> Vec<Section> {
    let crawler = SEARCH_ENGINES[0];
    let pages = crawl.pages.iter().filter(|(url, _)| !crawl.embedded.contains(*url));
    let verdicts: Vec<_> = pages
        .filter_map(|(url, page)| {
            let is_banned = crawl.robots.ban(crawler, url).is_some();
            let indexing = Indexing::new(is_banned, page.noindex_in(crawler).is_some());
            (is_banned || page.is_success()).then_some((url, indexing))
        })
        .collect();
    let mut splits = (1..=DEEPEST).map(|depth| split(&verdicts, depth));
    let mut sections = splits.find(|it| it.len() >= ENOUGH).unwrap_or_else(|| split(&verdicts, 1));
    sections.sort_by_key(|section| std::cmp::Reverse(section.total()));
    sections
}

fn split(verdicts: &[(&Url, Indexing)], depth: usize) -> Vec<Section> {
    let mut sections = BTreeMap::<&str, Section>::new();
    for (url, indexing) in verdicts {
        let end = url.path().match_indices('/').take(depth + 1).last().map_or(0, |(at, _)| at + 1);
        let path = &url.path()[..end];
        let section = sections.entry(path).or_insert_with(|| Section::sum(path, []));
        *match indexing {
            Indexing::Allowed => &mut section.allowed,
            Indexing::Noindex | Indexing::Redirect | Indexing::Gone => &mut section.noindex,
            Indexing::UrlOnly => &mut section.url_only,
        } += 1;
    }
    sections.into_values().collect()
}
