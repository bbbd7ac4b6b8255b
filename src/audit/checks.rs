//! Finds where a site's robots.txt, sitemaps, headers, meta tags and canonicals disagree.

use url::Url;

use super::crawl::{Crawl, End, Landing, MOST_FAILURES, MOST_REDIRECTS, is_cloudflares};
use super::fix::Remedy;
use super::frontier::is_in;
use super::html::Role;
use super::kind::Kind;
use super::page::{Channel, LARGEST_PAGE_MIB, Outcome, Page};
use super::report::Finding;
use super::robots::Ban;
use super::sections::Section;
use crate::robots::crawlers::SEARCH_ENGINES;
use crate::tags::directive::{self, Directive, Flags};
use crate::tags::header;

/// Why a search engine will not show a page.
pub(super) enum Hidden {
    Banned(Ban),
    Noindex(&'static str, Channel),
}

impl Crawl {
    pub(super) fn findings(&self, largest: Option<&Section>) -> Vec<Finding> {
        let mut findings = self.robots.findings();
        findings.extend(self.sitemaps.findings.iter().cloned());
        findings.extend(
            [
                self.dead_start(),
                self.home_hidden(),
                self.sitemap_on_a_laptop(),
                self.incomplete(largest),
            ]
            .into_iter()
            .flatten(),
        );
        findings.extend(self.sitemaps.listed.iter().filter_map(|url| self.listed_page(url)));
        findings.extend(self.dead_alternates());
        for (asset, (role, crawler, page)) in &self.blocked_assets {
            let (kind, what) = match role {
                Role::Preview => (Kind::BlockedPreview, "a page's preview image"),
                _ => (Kind::BlockedAsset, "a style or script"),
            };
            let bans = role.fetchers().iter().filter_map(|it| self.robots.ban(it, asset));
            findings.extend(self.robots.ban(crawler, asset).map(|ban| {
                Finding::new(kind, asset, format!("{what} is {ban}"))
                    .detail(format!("used by {page}"))
                    .lifting(bans)
            }));
        }
        for (url, page) in &self.pages {
            findings
                .extend(self.noindex_blocked(url, page).into_iter().chain(self.broken_link(url)));
            // The rest is about what crawlers read, and they read nothing of a banned URL.
            if self.robots.bans_all(url) {
                continue;
            }
            findings.extend(
                [self.delivery(url, page), self.meta_refresh(url, page)].into_iter().flatten(),
            );
            if page.is_success() {
                findings.extend(self.canonical(url, page));
                findings.extend(header_meta_conflict(url, page));
                findings.extend(invalid_directives(url, page));
            }
        }
        findings
    }

    /// Why `url`, or the URL that it redirects to, is kept out of search.
    pub(super) fn hidden<'a>(&'a self, url: &'a Url) -> Option<(&'a Url, Hidden)> {
        let mut on_site = self.chain(url).filter(|it| !self.elsewhere.contains(*it));
        on_site.find_map(|url| Some((url, self.hidden_itself(url)?)))
    }

    pub(super) fn hidden_itself(&self, url: &Url) -> Option<Hidden> {
        self.robots.bans(url).next().map(Hidden::Banned).or_else(|| {
            let page = self.pages.get(url).filter(|page| page.is_success())?;
            SEARCH_ENGINES
                .into_iter()
                .find_map(|it| Some(Hidden::Noindex(it, page.noindex_in(it)?)))
        })
    }

    /// How `url` fails to lead to a page, as the end of a sentence about it.
    pub(super) fn dead_end(&self, url: &Url) -> Option<String> {
        match self.landing(url) {
            Landing::Loop => Some("redirects in a loop".to_owned()),
            Landing::Page(_, page) if page.is_success() => None,
            Landing::Page(last, page) if last == url => Some(page.outcome.to_string()),
            Landing::Page(_, page) => Some(format!("redirects to a URL that {}", page.outcome)),
            Landing::Elsewhere(_) | Landing::NotFetched => None,
        }
    }

    fn dead_start(&self) -> Option<Finding> {
        if !self.is_start_given && self.pages.values().any(Page::is_success) {
            return None;
        }
        let cause = match self.landing(&self.start) {
            Landing::Elsewhere(other) => format!("redirects to another host, {other}"),
            _ => self.dead_end(&self.start)?,
        };
        Some(Finding::new(Kind::DeadStart, &self.start, format!("the first URL {cause}")))
    }

    fn home_hidden(&self) -> Option<Finding> {
        let (url, hidden) = self.hidden(&self.home).filter(|_| self.frontier.covers(&self.home))?;
        let cause = format!("the home page {}", hidden.at(url, &self.home));
        let remedy = match hidden {
            // `must_index` lifts a ban only from the page that it names.
            Hidden::Banned(ban) if *url != self.home => Remedy::Lift(vec![ban]),
            Hidden::Banned(ban) => Remedy::MustIndex(Some(ban)),
            Hidden::Noindex(_, Channel::Header) => Remedy::MustIndex(None),
            Hidden::Noindex(_, Channel::Meta) => Remedy::None,
        };
        Some(Finding::new(Kind::HomeHidden, &self.home, cause).remedy(remedy))
    }

    fn listed_page(&self, url: &Url) -> Option<Finding> {
        let finding = |kind, state: &dyn std::fmt::Display| {
            Finding::new(kind, url, format!("a URL in the sitemap {state}"))
        };
        if let Some(hidden) = self.hidden_itself(url) {
            return Some(match &hidden {
                Hidden::Banned(_) => {
                    finding(Kind::SitemapBlocked, &hidden).lifting(self.robots.bans(url))
                }
                Hidden::Noindex(_, Channel::Meta) => finding(Kind::SitemapNoindex, &hidden),
                Hidden::Noindex(_, Channel::Header) => {
                    finding(Kind::SitemapNoindex, &hidden).remedy(Remedy::UnlistOrDrop)
                }
            });
        }
        let page = self.pages.get(url).filter(|page| !page.is_failure())?;
        match &page.outcome {
            Outcome::Redirect(to) => {
                Some(finding(Kind::SitemapRedirect, &"redirects").detail(format!("to {to}")))
            }
            Outcome::Refused(_) => Some(finding(Kind::SitemapDead, &page.outcome)),
            Outcome::Success | Outcome::Failed(_) => self.listed_copy(url, page),
        }
    }

    fn noindex_blocked(&self, url: &Url, page: &Page) -> Option<Finding> {
        let mut bans = self.robots.bans(url).filter(|_| page.is_success());
        let (channel, ban) = bans.find_map(|ban| Some((page.noindex_in(ban.crawler)?, ban)))?;
        let cause = format!("a page with noindex is {ban}");
        Some(
            Finding::new(Kind::NoindexBlocked, url, cause)
                .detail(format!("in {channel}"))
                .lifting(self.robots.bans(url).filter(|it| page.noindex_in(it.crawler).is_some())),
        )
    }

    fn delivery(&self, url: &Url, page: &Page) -> Option<Finding> {
        let (kind, cause, detail) = match &page.outcome {
            _ if page.is_failure() => (Kind::FetchFailed, format!("a URL {}", page.outcome), None),
            _ if page.is_cut => {
                let cause = format!(
                    "a page is over {LARGEST_PAGE_MIB} MiB, and Googlebot reads no further"
                );
                (Kind::OversizedPage, cause, None)
            }
            Outcome::Redirect(to) if self.elsewhere.contains(to) => {
                (Kind::RedirectElsewhere, "a URL redirects to another host".to_owned(), Some(to))
            }
            Outcome::Redirect(to) if matches!(self.landing(url), Landing::Loop) => {
                let cause =
                    format!("a URL redirects in a loop, or more than {MOST_REDIRECTS} times");
                (Kind::RedirectLoop, cause, Some(to))
            }
            _ => return None,
        };
        Some(
            Finding::new(kind, url, cause)
                .detail(detail.map(|to| format!("to {to}")).unwrap_or_default()),
        )
    }

    fn broken_link(&self, url: &Url) -> Option<Finding> {
        let holders = self.frontier.holders(url);
        let is_missing = || matches!(self.landing(url), Landing::Page(_, it) if matches!(it.status.as_u16(), 404 | 410));
        if holders.is_empty() || is_cloudflares(url) || !is_missing() {
            return None;
        }
        let what =
            if self.embedded.contains(url) { "a style, script or image" } else { "a linked URL" };
        let cause = match is_in(&self.mount, url.path()) {
            true => format!("{what} {}", self.dead_end(url)?),
            false => format!("{what} lacks the site's path, {}/", self.mount),
        };
        Some(Finding::new(Kind::BrokenLink, url, cause).holders(holders))
    }

    fn incomplete(&self, largest: Option<&Section>) -> Option<Finding> {
        let left_over = self.frontier.left_over();
        let cause = match self.end {
            End::Interrupted => "the crawl was interrupted".to_owned(),
            End::SiteFailing => {
                format!("the crawl stopped after {MOST_FAILURES} failures in a row")
            }
            End::Done if left_over.is_some() => {
                format!("the crawl stopped at --max-urls {}", self.frontier.limit)
            }
            End::Done if self.sitemaps.is_cut => format!(
                "not all sitemaps were read, for their faults or at --max-urls {}",
                self.frontier.limit
            ),
            End::Done => return None,
        };
        let finding = Finding::new(Kind::CrawlIncomplete, left_over.unwrap_or(&self.start), cause);
        Some(match largest.filter(|_| left_over.is_some()) {
            Some(it) => finding.detail(format!(
                "not fetched; {} of those that were are in {}",
                it.total(),
                it.path
            )),
            None => finding,
        })
    }

    fn meta_refresh(&self, url: &Url, page: &Page) -> Option<Finding> {
        let Outcome::Redirect(to) = &page.outcome else { return None };
        let mut to = page.status.is_success().then(|| to.clone())?;
        to.set_fragment(page.refresh_fragment.as_deref());
        let finding = Finding::new(Kind::MetaRefresh, url, "a page redirects by a meta refresh")
            .detail(format!("to {to}"));
        let remedy = match self.landing(url) {
            _ if self.dead_end(url).is_some() || self.is_on_a_laptop(&to) => Remedy::None,
            // Straight to the end of a chain.
            Landing::Page(last, _) if last.path() != to.path() => Remedy::Redirect(last.clone()),
            _ => Remedy::Redirect(to),
        };
        Some(finding.remedy(remedy))
    }
}

fn header_meta_conflict(url: &Url, page: &Page) -> Option<Finding> {
    const PAIRS: [(Flags, Flags); 2] =
        [(Flags::NOINDEX, Flags::INDEX), (Flags::NOFOLLOW, Flags::FOLLOW)];
    // Silence is no conflict: only a word that says the opposite is.
    let opposed = |strict: Flags, lenient: Flags| {
        let mut pairs =
            PAIRS.into_iter().filter(|(ban, _)| strict.contains(*ban) && !lenient.contains(*ban));
        pairs.find_map(|(ban, leave)| {
            Some((ban.words().next()?, (lenient & (leave | Flags::ALL)).words().next()?))
        })
    };
    let (header, meta) = SEARCH_ENGINES.into_iter().find_map(|crawler| {
        let (header, meta) = (page.header.told_to(crawler).flags, page.meta.told_to(crawler).flags);
        opposed(header, meta).or(opposed(meta, header).map(|(meta, header)| (header, meta)))
    })?;
    let cause = format!("X-Robots-Tag says `{header}`, and a meta tag says `{meta}`");
    Some(Finding::new(Kind::HeaderMetaConflict, url, cause).remedy(Remedy::DropOriginTags(header)))
}

fn invalid_directives(url: &Url, page: &Page) -> impl Iterator<Item = Finding> {
    /// A line of junk has one fault, not fifty.
    const MOST_A_PAGE: usize = 4;
    let channels = [(&page.header, Channel::Header), (&page.meta, Channel::Meta)];
    let items = channels.into_iter().flat_map(|(lines, channel)| {
        lines.0.iter().flat_map(|line| header::items(line)).map(move |item| (item, channel))
    });
    let findings = items.filter_map(move |((crawler, text), channel)| {
        let mistake = Directive::parse(text).err().filter(|_| !directive::is_foreign(text))?;
        let whose = crawler.map(|it| format!(" for {it}")).unwrap_or_default();
        let finding =
            Finding::new(Kind::InvalidDirective, url, format!("in {channel}{whose}: {mistake}"));
        let meant = mistake.meant.filter(|meant| Directive::parse(meant).is_ok());
        // It does no harm beside the directive that was meant.
        let mut sent = page.header.0.iter().flat_map(|line| header::items(line));
        if sent.any(|(_, it)| meant.as_ref().is_some_and(|meant| meant.eq_ignore_ascii_case(it))) {
            return None;
        }
        Some(finding.remedy(
            meant.map_or(Remedy::None, |it| Remedy::Directive(it, crawler.map(str::to_owned))),
        ))
    });
    findings.take(MOST_A_PAGE)
}

impl Hidden {
    /// Ends a sentence about `asked`, whose redirects led to `url`.
    pub(super) fn at(&self, url: &Url, asked: &Url) -> String {
        if url == asked { self.to_string() } else { format!("redirects to {url}, which {self}") }
    }
}

impl std::fmt::Display for Hidden {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Banned(ban) => write!(f, "is {ban}"),
            Self::Noindex(crawler, channel) => write!(f, "is noindex for {crawler}, in {channel}"),
        }
    }
}
