//! A site's robots.txt: how it is served, what is wrong with it, and what it bans.

use url::Url;

use super::client::{self, Client, FetchError, PATIENCE};
use super::kind::Kind;
use super::report::Finding;
use crate::import::Draft;
use crate::robots::LARGEST_FILE;
use crate::robots::crawlers::{self, SEARCH_ENGINES};
use crate::robots::file::RobotsTxt;
use crate::robots::parse::{self, Key};

/// The first mistakes of a file are enough to act on.
const MOST_MISTAKES: usize = 100;

/// What asking for robots.txt comes to (RFC 9309 2.3.1).
#[derive(Debug)]
pub(super) enum Served {
    /// With one byte past what crawlers read, if there is more.
    File(Vec<u8>),
    /// A 4xx, which allows everything.
    Absent,
    /// A 5xx, a 429 or no answer, which bans everything.
    Unreachable(String),
    /// Too many redirects, which count as no file.
    Lost(String),
    Elsewhere(Url),
}

/// A ban on one of the search engines.
#[derive(Debug, Clone)]
pub(super) struct Ban {
    pub(super) crawler: &'static str,
    /// The name of the group that it reads.
    pub(super) group: String,
    pub(super) pattern: String,
    line: usize,
}

#[derive(Debug)]
pub(super) struct LiveRobots {
    pub(super) url: Url,
    pub(super) served: Served,
    pub(super) rules: RobotsTxt<usize>,
}

impl Served {
    pub(super) async fn fetch(client: &Client, url: &Url) -> Self {
        let fetching = async {
            let (_, answer) = client.follow(url).await?;
            Ok(match answer.status {
                status if status.is_server_error() || crate::message::is_busy(status) => {
                    Self::Unreachable(format!("it answers {}", status.as_u16()))
                }
                status if status.is_success() => {
                    Self::File(answer.read(LARGEST_FILE + 1, PATIENCE).await?.bytes)
                }
                _ => Self::Absent,
            })
        };
        fetching.await.unwrap_or_else(|error| match error {
            FetchError::Elsewhere(other) => Self::Elsewhere(*other),
            FetchError::RedirectLoop => Self::Lost(error.to_string()),
            _ => Self::Unreachable(error.to_string()),
        })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        if let Self::File(bytes) = self { bytes } else { b"" }
    }
}

impl LiveRobots {
    pub(super) fn new(url: Url, served: Served) -> Self {
        let names: Vec<_> = crawlers::table().iter().map(|it| &*it.name).collect();
        Self { url, rules: RobotsTxt::read_by(served.bytes(), &names), served }
    }

    pub(super) fn ban(&self, crawler: &'static str, url: &Url) -> Option<Ban> {
        let rule = self.rules.ban(crawler, client::target(url))?;
        let group = &self.rules.group_for(crawler)?.name;
        Some(Ban {
            crawler,
            group: crawlers::known(group).map_or(group, |known| &known.name).clone(),
            pattern: rule.pattern.to_string(),
            line: rule.source,
        })
    }

    /// The search engines that may not fetch `url`, each with its ban.
    pub(super) fn bans(&self, url: &Url) -> impl Iterator<Item = Ban> {
        SEARCH_ENGINES.into_iter().filter_map(move |crawler| self.ban(crawler, url))
    }

    /// Whether no search engine gets to see what is at `url`.
    pub(super) fn bans_all(&self, url: &Url) -> bool {
        self.bans(url).count() == SEARCH_ENGINES.len()
    }

    /// The values of the Sitemap lines.
    pub(super) fn sitemaps(&self) -> impl Iterator<Item = String> {
        let lines = parse::records(self.served.bytes()).filter(|it| it.key == Key::Sitemap);
        lines.map(|record| String::from_utf8_lossy(record.value).into_owned())
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        let finding = |kind, cause: String| vec![Finding::new(kind, &self.url, cause)];
        let bytes = match &self.served {
            Served::File(bytes) => bytes,
            Served::Absent => return Vec::new(),
            Served::Unreachable(cause) => {
                return finding(
                    Kind::RobotsUnreachable,
                    format!("robots.txt cannot be read: {cause}"),
                );
            }
            Served::Lost(cause) => {
                return finding(
                    Kind::InvalidRobots,
                    format!("robots.txt counts as missing: {cause}"),
                );
            }
            Served::Elsewhere(other) => {
                let cause =
                    format!("robots.txt redirects to another host, {other}, so no ban was judged");
                return finding(Kind::RedirectElsewhere, cause);
            }
        };
        if parse::is_html(bytes) {
            return finding(Kind::InvalidRobots, "robots.txt is an HTML page".to_owned());
        }
        let mut draft = Draft::default();
        if let Err(unusable) = draft.add_robots("robots.txt", bytes) {
            return finding(Kind::InvalidRobots, format!("robots.txt is unusable: {unusable}"));
        }
        let mut mistakes: Vec<_> = draft.mistakes().collect();
        // The last may be the one that says where crawlers stop reading.
        let last = mistakes.pop();
        let cause = "robots.txt has lines that do not do what they seem to";
        let findings = mistakes.into_iter().take(MOST_MISTAKES).chain(last).map(|note| {
            Finding::new(Kind::InvalidRobots, &self.url, cause)
                .detail(format!("line {}: {}", note.line.number, note.text))
        });
        findings.collect()
    }
}

impl std::fmt::Display for Ban {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { crawler, pattern, line, .. } = self;
        write!(f, "banned for {crawler} by `Disallow: {pattern}` (robots.txt line {line})")
    }
}
