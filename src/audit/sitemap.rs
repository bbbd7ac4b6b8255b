//! Finds and fetches a site's sitemaps, and notes what is wrong with them.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashSet;
use url::Url;

use super::canonicals::is_loopback;
use super::client::{self, Answer, Client, FetchError};
use super::crawl::{note_alternate, on_host_of};
use super::frontier::{Frontier, Source};
use super::kind::Kind;
use super::report::Finding;
use super::robots::{LiveRobots, Served};
use crate::message::fields::is_plain_xml;
use crate::sitemap::{LARGEST_FILE, Sitemap};

const PATIENCE: Duration = Duration::from_secs(45);
/// An index may not list another, but some do.
const DEEPEST: usize = 2;
/// After this many unusable files, the rest would only say the same more slowly.
const MOST_FAULTY: usize = 10;

#[derive(Debug, Default)]
pub(super) struct Sitemaps {
    /// The pages on this host that they list.
    pub(super) listed: HashSet<Url>,
    pub(super) findings: Vec<Finding>,
    /// The first of their URLs that is on a loopback host, after the file that has it.
    pub(super) on_loopback: Option<(Url, Url)>,
    /// Some files were not read.
    pub(super) is_cut: bool,
}

impl Sitemaps {
    /// Reads those that robots.txt names, else `/sitemap.xml`, until the frontier is full.
    pub(super) async fn read(
        &mut self,
        client: &Client,
        robots: &LiveRobots,
        frontier: &mut Frontier,
        alternates: &mut BTreeMap<Url, Rc<str>>,
    ) {
        let named = robots.sitemaps().filter(|text| !text.is_empty());
        let mut files: VecDeque<_> =
            named.filter_map(|text| Some((client::resolve(&robots.url, &text)?, 0))).collect();
        let guess = robots.url.join("/sitemap.xml").ok().filter(|_| files.is_empty());
        files.extend(guess.clone().map(|url| (url, 0)));
        let (mut seen, mut faulty) = (HashSet::default(), 0);
        while let Some((url, depth)) = files.pop_front() {
            if faulty == MOST_FAULTY || seen.len().max(self.listed.len()) >= frontier.limit {
                self.is_cut = true;
                return;
            }
            if !seen.insert(url.clone()) {
                continue;
            }
            self.note_if_loopback(&robots.url, &url);
            let is_guess = guess.as_ref() == Some(&url);
            let fetched = client.follow(&url).await;
            // Otherwise it is missing, or a page stands in for it.
            let is_xml = fetched.as_ref().is_ok_and(|(last, it)| {
                *last == url && it.status.is_success() && is_plain_xml(&it.fields)
            });
            let mut sitemap = match read(&url, fetched).await {
                Ok((sitemap, flaws)) => {
                    self.findings.extend(flaws.into_iter().map(|flaw| invalid(&url, flaw)));
                    sitemap
                }
                // Nobody said that there is one.
                Err(_) if is_guess && !is_xml => continue,
                Err(finding) => {
                    faulty += usize::from(finding.kind == Kind::InvalidSitemap);
                    self.findings.push(finding);
                    continue;
                }
            };
            if let Some(ban) = robots.bans(&url).next().filter(|_| !is_guess) {
                let cause = format!("the sitemap itself is {ban}");
                self.findings.push(
                    Finding::new(Kind::SitemapBlocked, &url, cause).lifting(robots.bans(&url)),
                );
            }
            if sitemap.is_index && depth == DEEPEST {
                sitemap.entries.clear();
                sitemap.fault = Some("it is an index inside other indexes".to_owned());
            }
            for entry in self.check(client, &url, &sitemap) {
                let is_room = files.len().max(self.listed.len()) < frontier.limit;
                if !is_room {
                    self.is_cut |= !self.listed.contains(&entry);
                } else if sitemap.is_index {
                    files.push_back((entry, depth + 1));
                } else if frontier.covers(&entry) && self.listed.insert(entry.clone()) {
                    frontier.add(entry, Source::Listed, None);
                }
            }
            let (named, named_by) = (sitemap.alternates.iter().flatten(), url.as_str().into());
            for alternate in named.filter_map(|it| client::resolve(&url, it)) {
                note_alternate(alternates, frontier, client, &alternate, &named_by);
            }
            faulty += usize::from(sitemap.fault.is_some());
            self.findings.extend(sitemap.fault.map(|fault| invalid(&url, fault)));
        }
    }

    fn note_if_loopback(&mut self, file: &Url, url: &Url) {
        if self.on_loopback.is_none() && is_loopback(url) {
            self.on_loopback = Some((file.clone(), url.clone()));
        }
    }

    /// The entries that are URLs on this host. The others give one finding of each kind.
    fn check(&mut self, client: &Client, url: &Url, sitemap: &Sitemap) -> Vec<Url> {
        let (mut usable, mut broken, mut foreign) = (Vec::new(), None, None);
        for text in &sitemap.entries {
            let entry = client::resolve(url, text).filter(|_| Url::parse(text).is_ok());
            entry.iter().for_each(|it| self.note_if_loopback(url, it));
            match entry {
                Some(entry) if client.is_on_site(&entry) => usable.push(entry),
                Some(entry) => foreign = foreign.or(Some(entry)),
                None => broken = broken.or(Some(text)),
            }
        }
        self.findings.extend(broken.map(|text| {
            invalid(url, "it has entries that are not whole URLs")
                .detail(format!("such as `{text}`"))
        }));
        self.findings.extend(foreign.map(|entry| {
            Finding::new(Kind::SitemapElsewhere, url, "the sitemap lists URLs on another host")
                .detail(format!("such as {entry}"))
        }));
        usable
    }
}

fn invalid(url: &Url, cause: impl std::fmt::Display) -> Finding {
    Finding::new(Kind::InvalidSitemap, url, format!("the sitemap is faulty: {cause}"))
}

/// The entries of a folder's first sitemap, on the host that most of them have. `client` reaches the
/// folder as `any`.
pub(super) async fn first_listed(client: &Client, any: &Url) -> Vec<Url> {
    let url = on_host_of(any, "/robots.txt");
    let robots = LiveRobots::new(url.clone(), Served::fetch(client, &url).await);
    let named = robots.sitemaps().filter_map(|text| client::resolve(any, &text));
    for file in named.take(MOST_FAULTY).chain([on_host_of(any, "/sitemap.xml")]) {
        let file = on_host_of(any, client::target(&file));
        let Ok((read, _)) = read(&file, client.follow(&file).await).await else {
            continue;
        };
        let mut entries: Vec<_> =
            read.entries.iter().filter_map(|it| client::resolve(any, it)).collect();
        let mut counts = BTreeMap::<_, usize>::new();
        entries.iter().for_each(|it| *counts.entry(it.authority().to_owned()).or_default() += 1);
        let most = counts.values().max().copied();
        if let Some(first) = entries.iter().find(|it| counts.get(it.authority()).copied() == most) {
            let host = first.authority().to_owned();
            entries.retain(|it| it.authority() == host);
            return entries;
        }
    }
    Vec::new()
}

/// A sitemap that can be read, with what search engines may refuse it for all the same.
async fn read(
    url: &Url,
    fetched: Result<(Url, Answer), FetchError>,
) -> Result<(Sitemap, Vec<&'static str>), Finding> {
    let failed = |error| match error {
        FetchError::Elsewhere(other) => {
            Finding::new(Kind::SitemapElsewhere, url, "the sitemap is on another host")
                .detail(if *other == *url { String::new() } else { format!("at {other}") })
        }
        _ => invalid(url, error),
    };
    let (_, answer) = fetched.map_err(failed)?;
    if !answer.status.is_success() {
        return Err(invalid(url, format!("it answers {}", answer.status.as_u16())));
    }
    let content = answer.read(LARGEST_FILE, PATIENCE).await.map_err(failed)?;
    if content.is_cut {
        let fault = "unpacked, it is larger than the protocol's limit of 50 MB".to_owned();
        return Ok((Sitemap { fault: Some(fault), ..Sitemap::default() }, Vec::new()));
    }
    let text = encoding_rs::UTF_8.decode(&content.bytes).0;
    let start = text[..text.floor_char_boundary(4096)].find("<?xml ").unwrap_or(0);
    let sitemap = Sitemap::parse_with_alternates(text[start..].trim());
    let sitemap = sitemap.or_else(|| content.is_packed_twice.then(Sitemap::default));
    let sitemap = sitemap
        .ok_or_else(|| invalid(url, "it is an HTML page, or something else than a sitemap"))?;
    let flaws = [
        (start > 0, "it has text before its XML declaration"),
        (content.is_packed_twice, "it is gzipped twice"),
        (
            sitemap.lacks_namespace,
            "its root lacks `xmlns=\"http://www.sitemaps.org/schemas/sitemap/0.9\"`",
        ),
    ];
    Ok((sitemap, flaws.into_iter().filter_map(|(holds, flaw)| holds.then_some(flaw)).collect()))
}
