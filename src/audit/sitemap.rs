//! Finds and fetches a site's sitemaps, and notes what is wrong with them.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashSet;
use url::Url;

use super::client::{self, Client, FetchError};
use super::frontier::{Frontier, Source};
use super::kind::Kind;
use super::report::Finding;
use super::robots::LiveRobots;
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
            let is_guess = guess.as_ref() == Some(&url);
            let mut sitemap = match fetch(client, &url).await {
                Ok(sitemap) => sitemap,
                // Nobody said that there is one.
                Err(_) if is_guess => continue,
                Err(finding) => {
                    faulty += usize::from(finding.kind == Kind::InvalidSitemap);
                    self.findings.push(finding);
                    continue;
                }
            };
            if let Some(ban) = robots.bans(&url).next().filter(|_| !is_guess) {
                let cause = format!("the sitemap itself is {ban}");
                self.findings.push(Finding::new(Kind::SitemapBlocked, &url, cause).lifting(ban));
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
                } else if self.listed.insert(entry.clone()) {
                    frontier.add(entry, Source::Listed);
                }
            }
            faulty += usize::from(sitemap.fault.is_some());
            self.findings.extend(sitemap.fault.map(|fault| invalid(&url, fault)));
        }
    }

    /// The entries that are URLs on this host. The others give one finding of each kind.
    fn check(&mut self, client: &Client, url: &Url, sitemap: &Sitemap) -> Vec<Url> {
        let (mut usable, mut broken, mut foreign) = (Vec::new(), None, None);
        for text in &sitemap.entries {
            match client::resolve(url, text).filter(|_| Url::parse(text).is_ok()) {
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

async fn fetch(client: &Client, url: &Url) -> Result<Sitemap, Finding> {
    let failed = |error| match error {
        FetchError::Elsewhere(other) => {
            Finding::new(Kind::SitemapElsewhere, url, "the sitemap is on another host")
                .detail(if *other == *url { String::new() } else { format!("at {other}") })
        }
        _ => invalid(url, error),
    };
    let (_, answer) = client.follow(url).await.map_err(failed)?;
    if !answer.status.is_success() {
        return Err(invalid(url, format!("it answers {}", answer.status.as_u16())));
    }
    let content = answer.read(LARGEST_FILE, PATIENCE).await.map_err(failed)?;
    if content.is_cut {
        let fault = "unpacked, it is larger than the protocol's limit of 50 MB".to_owned();
        return Ok(Sitemap { fault: Some(fault), ..Sitemap::default() });
    }
    Sitemap::parse(encoding_rs::UTF_8.decode(&content.bytes).0.trim())
        .ok_or_else(|| invalid(url, "it is an HTML page, or something else than a sitemap"))
}
