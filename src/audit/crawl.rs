//! The crawl: robots.txt, then sitemaps, then pages, four at a time.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashSet;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use url::Url;

use super::Expected;
use super::canonicals::is_loopback;
use super::client::{self, Client};
use super::frontier::{Frontier, Source};
use super::html::Role;
use super::page::{Outcome, Page, References};
use super::robots::{LiveRobots, Served};
use super::sitemap::Sitemaps;
use crate::robots::crawlers::SEARCH_ENGINES;

const AT_ONCE: usize = 4;
/// Googlebot gives a page up after this many.
pub(super) const MOST_REDIRECTS: usize = 10;
/// After this many failures in a row the site is down or wants no more, and the crawl ends.
pub(super) const MOST_FAILURES: usize = 12;

#[derive(Debug, thiserror::Error)]
#[error("{0} {1}")]
pub(crate) struct Unreachable(Box<Url>, String);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Interrupted,
    SiteFailing,
    /// Every URL has been fetched, or the limit reached.
    Done,
}

/// All that has been seen so far.
#[derive(Debug)]
pub(crate) struct Crawl {
    pub(super) start: Url,
    /// Otherwise it is the folder of `--under`, which need not have a page of its own.
    pub(super) is_start_given: bool,
    pub(super) home: Url,
    pub(super) robots: LiveRobots,
    /// robots.txt has been asked for, so `robots` says what it is.
    pub(super) has_robots: bool,
    pub(super) sitemaps: Sitemaps,
    pub(super) pages: BTreeMap<Url, Page>,
    /// The styles, scripts and images among `pages`.
    pub(super) embedded: HashSet<Url>,
    /// Each banned style, script or preview image, with a crawler and a page that it is missing from.
    pub(super) blocked_assets: BTreeMap<Url, (Role, &'static str, Url)>,
    /// Each hreflang alternate, with the first page or sitemap that names it.
    pub(super) alternates: BTreeMap<Url, Rc<str>>,
    /// The targets of redirects that leave the host.
    pub(super) elsewhere: HashSet<Url>,
    pub(super) frontier: Frontier,
    pub(super) end: End,
    /// It is served in process, so by its policy for certain.
    pub(super) is_folder: bool,
    /// The path that a folder is served at, with no final slash.
    pub(super) mount: String,
    keeps_fields: bool,
}

/// Where a URL's redirects lead.
pub(super) enum Landing<'a> {
    Page(&'a Url, &'a Page),
    Loop,
    Elsewhere(&'a Url),
    NotFetched,
}

impl Crawl {
    /// The crawl keeps to the folder `under`, and starts there unless `start` is in it.
    pub(crate) fn new(
        client: &Client,
        start: &Url,
        under: &str,
        max_urls: usize,
        expected: Option<Expected<'_>>,
    ) -> Self {
        let wanted = expected.map(Expected::wanted).unwrap_or_default();
        let at = |target: &str| on_host_of(start, target);
        let top = at(&format!("{}/", under.trim_end_matches('/')));
        let mut frontier = Frontier::new(max_urls, top.path());
        let is_start_given = frontier.covers(start);
        let start = if is_start_given { start } else { &top };
        let home = at(&client.mounted("/"));
        for url in [start.clone(), home.clone()].into_iter().chain(wanted.iter().map(|it| at(it))) {
            frontier.add(url, Source::Needed(0), None);
        }
        Self {
            start: start.clone(),
            is_start_given,
            alternates: BTreeMap::new(),
            is_folder: client.is_local(),
            mount: client.mount.clone(),
            home,
            robots: LiveRobots::new(at("/robots.txt"), Served::Absent),
            has_robots: false,
            sitemaps: Sitemaps::default(),
            pages: BTreeMap::new(),
            embedded: HashSet::default(),
            blocked_assets: BTreeMap::new(),
            elsewhere: HashSet::default(),
            frontier,
            end: End::Interrupted,
            keeps_fields: expected.is_some() && !client.is_local(),
        }
    }

    /// Dropping the future stops the crawl and keeps what it has. `progress` is told how many URLs
    /// are done, and of how many.
    pub(crate) async fn run(
        &mut self,
        client: &Client,
        progress: impl Fn(usize, usize),
    ) -> Result<(), Unreachable> {
        let url = self.robots.url.clone();
        let served = Served::fetch(client, &url).await;
        (self.robots, self.has_robots) = (LiveRobots::new(url, served), true);
        // The start goes first and alone, so that a site that is down costs no more waiting.
        if let Some((url, source)) = self.frontier.take()
            && let Some((url, source, page, references)) = visit(client, url, source).await
        {
            if matches!(self.robots.served, Served::Unreachable(_))
                && matches!(page.outcome, Outcome::Failed(_))
            {
                return Err(Unreachable(url.into(), page.outcome.to_string()));
            }
            self.record(client, url, source, page, references);
        }
        self.sitemaps.read(client, &self.robots, &mut self.frontier, &mut self.alternates).await;
        if !self.is_start_given
            && self.sitemaps.listed.is_empty()
            && self.dead_end(&self.start).is_some()
        {
            for page in client.pages() {
                self.frontier.add(on_host_of(&self.start, &page), Source::Linked, None);
            }
        }
        let mut visits = FuturesUnordered::new();
        let mut failures = 0;
        while failures < MOST_FAILURES {
            while visits.len() < AT_ONCE
                && let Some((url, source)) = self.frontier.take()
            {
                visits.push(visit(client, url, source));
            }
            progress(self.pages.len(), self.frontier.expected());
            let Some(visited) = visits.next().await else {
                self.end = End::Done;
                return Ok(());
            };
            let Some((url, source, page, references)) = visited else { continue };
            failures = if is_unwell(&page) { failures + 1 } else { 0 };
            self.record(client, url, source, page, references);
            // A fast site never makes this task wait, and Ctrl-C is noticed only when it does.
            tokio::task::coop::consume_budget().await;
        }
        self.end = End::SiteFailing;
        Ok(())
    }

    fn record(
        &mut self,
        client: &Client,
        url: Url,
        source: Source,
        mut page: Page,
        references: Option<References>,
    ) {
        if !self.keeps_fields {
            page.fields = http::HeaderMap::new();
        }
        // Search engines never see a banned page, so they learn nothing from it.
        if !self.robots.bans_all(&url) {
            let hops = if let Source::Needed(hops) = source { hops } else { 0 };
            match &page.outcome {
                Outcome::Redirect(to) if !client.is_on_site(to) => {
                    self.elsewhere.insert(to.clone());
                }
                Outcome::Redirect(to) if hops < MOST_REDIRECTS => {
                    self.frontier.add(to.clone(), Source::Needed(hops + 1), None);
                }
                _ => {}
            }
            let ignored = page.ignored_canonical.as_ref().and_then(|it| client::resolve(&url, it));
            for canonical in page.canonicals().chain(&ignored).filter(|it| client.is_on_site(it)) {
                self.frontier.add(canonical.clone(), Source::Needed(0), None);
            }
            let (found, holder) =
                (references.iter().flat_map(References::urls), url.as_str().into());
            for (role, found) in found {
                // A hidden page's translations are often hidden with it.
                if role == Role::Alternate
                    && SEARCH_ENGINES.iter().all(|it| page.noindex_in(it).is_none())
                {
                    let (all, frontier) = (&mut self.alternates, &mut self.frontier);
                    note_alternate(all, frontier, client, &found, &holder);
                }
                if !client.is_on_site(&found) {
                    continue;
                }
                self.note_if_blocked(role, &found, &url, &page);
                match role {
                    Role::Link => self.frontier.add(found, Source::Linked, Some(&holder)),
                    Role::Asset | Role::Image => {
                        self.frontier.add(found, Source::Embedded, Some(&holder))
                    }
                    Role::Alternate | Role::Preview => {}
                }
            }
        }
        if source == Source::Embedded {
            self.embedded.insert(url.clone());
        }
        self.pages.insert(url, page);
    }

    fn note_if_blocked(&mut self, role: Role, asset: &Url, url: &Url, page: &Page) {
        let crawlers = role.fetchers();
        if crawlers.is_empty()
            || is_cloudflares(asset)
            || self.blocked_assets.len() >= self.frontier.limit
            || self.blocked_assets.contains_key(asset)
        {
            return;
        }
        let is_hindered = |crawler: &&'static str| {
            self.robots.ban(crawler, asset).is_some()
                && self.robots.ban(crawler, url).is_none()
                && page.noindex_in(crawler).is_none()
        };
        if let Some(crawler) = crawlers.iter().copied().find(is_hindered) {
            self.blocked_assets.insert(asset.clone(), (role, crawler, url.clone()));
        }
    }

    /// `url`, and then each URL that it redirects to.
    pub(super) fn chain<'a>(&'a self, url: &'a Url) -> impl Iterator<Item = &'a Url> {
        let next = |url: &&Url| match &self.pages.get(*url)?.outcome {
            Outcome::Redirect(to) => Some(to),
            _ => None,
        };
        std::iter::successors(Some(url), next).take(MOST_REDIRECTS + 2)
    }

    pub(super) fn landing<'a>(&'a self, url: &'a Url) -> Landing<'a> {
        let (hops, last) = self.chain(url).enumerate().last().unwrap_or((0, url));
        match self.pages.get(last) {
            _ if hops > MOST_REDIRECTS => Landing::Loop,
            Some(page) => Landing::Page(last, page),
            None if self.elsewhere.contains(last) => Landing::Elsewhere(last),
            None => Landing::NotFetched,
        }
    }
}

/// Of those on other hosts, which are not fetched, only one on localhost can be judged.
pub(super) fn note_alternate(
    all: &mut BTreeMap<Url, Rc<str>>,
    frontier: &mut Frontier,
    client: &Client,
    url: &Url,
    named_by: &Rc<str>,
) {
    let is_own = client.is_on_site(url);
    if (is_own || is_loopback(url)) && all.len() < frontier.limit && !all.contains_key(url) {
        all.insert(url.clone(), Rc::clone(named_by));
        if is_own {
            frontier.add(url.clone(), Source::Linked, None);
        }
    }
}

/// Cloudflare puts scripts and links of its own there, and asks sites to ban them.
pub(super) fn is_cloudflares(url: &Url) -> bool {
    url.path().starts_with("/cdn-cgi/")
}

/// A path and query on the same host, even one that starts with `//`.
pub(super) fn on_host_of(url: &Url, target: &str) -> Url {
    let (path, query) = crate::pattern::path::split_target(target);
    let mut url = url.clone();
    url.set_path(path);
    url.set_query(query);
    url
}

/// Whether an answer speaks of the whole site's state. A 500 is often one broken section's.
fn is_unwell(page: &Page) -> bool {
    page.is_failure() && !matches!(page.outcome, Outcome::Refused(status) if status == 500)
}

/// A URL outside a folder's mount is another site's, and gives nothing. But where the folder has that
/// very path, the link to it lacks the mount.
async fn visit(
    client: &Client,
    url: Url,
    source: Source,
) -> Option<(Url, Source, Page, Option<References>)> {
    let (page, references) = match client.get(&url).await {
        Ok(answer) if !client.is_in_mount(url.path()) => {
            (answer.status.as_u16() < 400 && url.path() != "/").then(|| (Page::missing(), None))?
        }
        Ok(answer) => Page::read(&url, answer).await,
        Err(error) => (Page::failed(&error), None),
    };
    Some((url, source, page, references))
}
