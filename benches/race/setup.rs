//! Who takes part in a scenario, and the job they are given.

use crate::policy::{Policy, Url};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// A server in a comparison.
#[derive(Clone, Copy)]
pub struct Entrant {
    pub label: &'static str,
    pub program: Program,
    pub setup: Setup,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Crawlgate,
    CrawlgateLogging,
    /// It joins the origin's robots.txt and filters its sitemaps.
    CrawlgateFollowing,
    Nginx,
    Haproxy,
    HaproxySplicing,
}

/// What a server answers with. Sizes are in bytes.
#[derive(Clone, Copy)]
pub enum Content {
    Proxied(usize),
    RobotsTxt,
    /// The origin's, which has all that the policy would add.
    OwnRobotsTxt,
    /// The origin's: this many URLs, of which the policy hides none, or every second one.
    Sitemap {
        urls: usize,
        bytes: usize,
        has_hidden: bool,
    },
}

/// The job that a server is given.
#[derive(Clone, Copy)]
pub struct Setup {
    pub policy: Policy,
    pub content: Content,
    pub tls: bool,
    /// No URL is asked for twice, which defeats any cache of matches.
    pub new_urls: bool,
}

impl Setup {
    pub const SMALL: Self = Self {
        policy: Policy::SMALL,
        content: Content::Proxied(4 * KIB),
        tls: false,
        new_urls: false,
    };

    pub fn scheme(self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }

    /// What the load generators ask for, in turn.
    pub fn urls(self) -> Vec<Url> {
        match self.content {
            Content::RobotsTxt | Content::OwnRobotsTxt => vec![Url::untagged("/robots.txt")],
            Content::Sitemap { .. } => vec![Url::untagged("/sitemap.xml")],
            _ if self.new_urls => self.policy.urls(20_000),
            _ => self.policy.urls(200).iter().zip(0..).map(|(url, n)| url.numbered(n)).collect(),
        }
    }

    /// A peer's buffer: enough for a small response, and its fastest size for a large one.
    ///
    /// Between 32 KiB and 1 MiB, nginx levels off by 256 KiB and HAProxy peaks at 64 KiB.
    pub fn buffer(self, program: Program) -> usize {
        let largest = match program {
            Program::Haproxy | Program::HaproxySplicing => 64 * KIB,
            _ => 256 * KIB,
        };
        match self.content {
            Content::Proxied(size) => size.clamp(16 * KIB, largest),
            _ => 64 * KIB,
        }
    }
}
