//! One row for each URL that was fetched, and what the AI crawlers may have of them.

use std::rc::Rc;

use foldhash::HashMap;
use serde::Serialize;

use super::client;
use super::crawl::Crawl;
use super::page::Outcome;
use crate::pattern::media;
use crate::policy::verdict::Indexing;
use crate::robots::crawlers::{self, SEARCH_ENGINES};

#[derive(Debug, Serialize)]
pub(crate) struct Row<'a> {
    pub(crate) url: &'a str,
    /// `None` if there was no answer.
    pub(super) status: Option<u16>,
    #[serde(rename = "type")]
    media_type: Option<&'a str>,
    /// For Googlebot. `None` if the URL failed.
    pub(crate) indexing: Option<Indexing>,
    canonical: Option<&'a str>,
    in_sitemap: bool,
    /// The first few pages that do.
    linked_from: Vec<&'a str>,
    /// It is a style, a script or an image.
    #[serde(skip)]
    pub(crate) is_embedded: bool,
}

/// Of one set's crawlers, those that may fetch every page, some of them, and none.
#[derive(Debug, Serialize)]
pub(super) struct Access {
    pub(super) set: &'static str,
    pub(super) all: Vec<&'static str>,
    pub(super) some: Vec<(&'static str, usize)>,
    pub(super) none: Vec<&'static str>,
}

pub(super) fn of(crawl: &Crawl) -> Vec<Row<'_>> {
    let rows = crawl.pages.iter().map(|(url, page)| Row {
        url: url.as_str(),
        status: Some(page.status.as_u16()).filter(|_| !matches!(page.outcome, Outcome::Failed(_))),
        media_type: str::from_utf8(media::essence(page.content_type.as_bytes()))
            .ok()
            .filter(|it| !it.is_empty()),
        indexing: match page.outcome {
            _ if crawl.robots.ban(SEARCH_ENGINES[0], url).is_some() => Some(Indexing::UrlOnly),
            _ if page.is_failure() => None,
            Outcome::Success => {
                Some(Indexing::new(false, page.noindex_in(SEARCH_ENGINES[0]).is_some()))
            }
            Outcome::Redirect(_) => Some(Indexing::Redirect),
            _ => Some(Indexing::Gone),
        },
        canonical: page.canonicals().next().map(url::Url::as_str),
        in_sitemap: crawl.sitemaps.listed.contains(url),
        linked_from: crawl.frontier.holders(url).iter().map(Rc::as_ref).collect(),
        is_embedded: crawl.embedded.contains(url),
    });
    rows.collect()
}

pub(super) fn ai_access(crawl: &Crawl) -> Vec<Access> {
    let pages = crawl
        .pages
        .iter()
        .filter(|(url, page)| page.is_success() && !crawl.embedded.contains(*url));
    let targets: Vec<_> = pages.map(|(url, _)| client::target(url)).collect();
    // Most of them read the same rules.
    let mut counted = HashMap::default();
    let sets =
        crawlers::SETS.into_iter().filter(|set| set.starts_with("@ai-") && !targets.is_empty());
    let access = sets.map(|set| {
        let mut access = Access { set, all: Vec::new(), some: Vec::new(), none: Vec::new() };
        for name in crawlers::table().iter().filter(|it| it.set() == Some(set)).map(|it| &*it.name)
        {
            let rules = crawl.robots.rules.group_for(name).map(|group| &group.rules);
            let is_open = |target: &&&str| rules.is_none_or(|rules| rules.ban(target).is_none());
            match *counted
                .entry(rules.map(std::sync::Arc::as_ptr))
                .or_insert_with(|| targets.iter().filter(is_open).count())
            {
                0 => access.none.push(name),
                open if open < targets.len() => access.some.push((name, open)),
                _ => access.all.push(name),
            }
        }
        access
    });
    access.collect()
}

pub(crate) fn csv(rows: &[Row<'_>]) -> csv::Result<Vec<u8>> {
    // A spreadsheet would run a cell that starts like a formula.
    let text = |cell: &str| match cell.trim_start().starts_with(['=', '+', '-', '@']) {
        true => format!("'{}", crate::pattern::mistake::printable(cell)),
        false => crate::pattern::mistake::printable(cell).into_owned(),
    };
    let mut table =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    table.write_record([
        "url",
        "status",
        "type",
        "indexing",
        "canonical",
        "in_sitemap",
        "linked_from",
    ])?;
    for row in rows {
        let [media_type, canonical] = [row.media_type, row.canonical].map(|it| it.map(text));
        table.serialize((
            text(row.url),
            row.status,
            media_type,
            row.indexing,
            canonical,
            row.in_sitemap,
            text(&row.linked_from.join(" ")),
        ))?;
    }
    table.into_inner().map_err(|error| error.into_error().into())
}
