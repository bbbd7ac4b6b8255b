//! The `[server]` table, checked and with its defaults filled in.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;

use super::AcmeSettings;
use crate::config::code::Code;
use crate::config::document::Document;
use crate::config::file::{ServerTable, TimeoutsTable};
use crate::config::report::Report;
use crate::config::value::{At, Text};
use crate::pattern::mistake::{Mistake, nearest};
use crate::robots::crawlers;

#[derive(Debug)]
pub(crate) struct ServerSettings {
    pub(crate) listeners: Listeners,
    pub(crate) workers: Option<usize>,
    pub(crate) max_connections: usize,
    /// In bytes.
    pub(crate) memory: usize,
    pub(crate) access_log: Option<At<LogTarget>>,
    pub(crate) trusted_proxies: Vec<IpNet>,
    pub(crate) acme_webroot: Option<At<PathBuf>>,
    pub(crate) acme: Option<At<AcmeSettings>>,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) verifies_crawlers: bool,
    /// By the table's name for the crawler.
    pub(crate) crawler_ranges: BTreeMap<&'static str, At<RangesAt>>,
    pub(crate) timeouts: Timeouts,
    pub(crate) certificates: Vec<CertificateFiles>,
}

/// Each list is sorted, so that two policies with the same addresses compare equal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Listeners {
    /// `None` where the policy names no public address, and the default applies.
    pub(crate) plain: Option<Vec<SocketAddr>>,
    pub(crate) tls: Vec<SocketAddr>,
    pub(crate) admin: Option<SocketAddr>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum LogTarget {
    Stdout,
    File(PathBuf),
}

#[derive(Debug)]
pub(crate) enum RangesAt {
    File(PathBuf),
    Url(url::Url),
}

#[derive(Debug, Clone)]
pub(crate) struct CertificateFiles {
    pub(crate) chain: At<PathBuf>,
    pub(crate) key: At<PathBuf>,
}

/// See [`TimeoutsTable`] for what each one limits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) client_header: Duration,
    pub(crate) client_idle: Duration,
    pub(crate) client_stall: Duration,
    pub(crate) origin_connect: Duration,
    pub(crate) origin_response: Duration,
    pub(crate) origin_stall: Duration,
    pub(crate) stream_idle: Duration,
    pub(crate) shutdown: Duration,
}

impl ServerSettings {
    pub(super) fn new(document: &Document, report: &mut Report) -> Self {
        let table = &document.file.server;
        let file = |name: &Text| name.with(document.path(name));
        let mut certificates = Vec::new();
        for entry in &table.certificate {
            match (&entry.chain, &entry.key) {
                (Some(chain), Some(key)) => {
                    certificates.push(CertificateFiles { chain: file(chain), key: file(key) })
                }
                _ => report
                    .missing(
                        Code::MissingKey,
                        entry.span,
                        "a certificate needs both `chain` and `key`",
                    )
                    .help("with certbot, these are `fullchain.pem` and `privkey.pem`"),
            }
        }
        if let Some(address) = table
            .listen_tls
            .first()
            .filter(|_| table.certificate.is_empty() && table.acme.is_none())
        {
            report
                .missing(Code::MissingKey, address.span, "`listen_tls` needs a certificate")
                .help("add `acme = { accept_terms = true }` to get one, or a `[[server.certificate]]` with `chain` and `key`");
        }
        let log_target = |name: &Text| match name.to_ascii_lowercase().as_str() {
            "stdout" | "/dev/stdout" | "-" => Ok(LogTarget::Stdout),
            "" | "off" | "none" | "false" | "stderr" => Err(Mistake::new(
                format!("`{name}` would be taken for a file's name"),
                "write `stdout` or a path, or leave `access_log` out for no log",
            )),
            _ => Ok(LogTarget::File(document.path(name))),
        };
        Self {
            listeners: Listeners::new(table, report),
            workers: count(table.workers, 1024, report),
            max_connections: count(table.max_connections, 10_000_000, report).unwrap_or(20_000),
            memory: table
                .memory
                .as_ref()
                .and_then(|it| report.parse(Code::BadValue, it, size))
                .unwrap_or(128 << 20),
            access_log: (table.access_log.as_ref()).and_then(|name| {
                Some(name.with(report.parse(Code::BadValue, name, |_| log_target(name))?))
            }),
            trusted_proxies: table
                .trusted_proxies
                .iter()
                .filter_map(|it| report.parse(Code::BadAddress, it, network))
                .collect(),
            acme_webroot: table.acme_webroot.as_ref().map(file),
            acme: table.acme.as_ref().and_then(|it| AcmeSettings::new(it, document, report)),
            state_dir: table.state_dir.as_ref().map(|name| document.path(name)),
            verifies_crawlers: table.verify_crawlers.is_some_and(|it| it.value),
            crawler_ranges: (table.crawler_ranges.iter())
                .filter_map(|(name, place)| {
                    let name = report.parse(Code::BadCrawler, name, known_crawler)?;
                    Some((
                        name,
                        place
                            .with(report.parse(Code::BadUrl, place, |it| ranges_at(it, document))?),
                    ))
                })
                .collect(),
            timeouts: Timeouts::new(&table.timeouts, report),
            certificates,
        }
    }

    pub(crate) fn workers(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.workers.unwrap_or_else(cores).min(1024)
    }

    /// Whether requests are logged or counted.
    pub(crate) fn is_observed(&self) -> bool {
        self.access_log.is_some() || self.listeners.admin.is_some()
    }

    pub(crate) fn fetches_ranges(&self) -> bool {
        self.verifies_crawlers
            || self.crawler_ranges.values().any(|it| matches!(it.value, RangesAt::Url(_)))
    }

    pub(crate) fn trusts(&self, peer: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|network| network.contains(&peer))
    }

    /// The last address before the trusted proxies that a request came through, if `peer` is one and
    /// the `lines` of X-Forwarded-For name any.
    pub(crate) fn client_behind<'a>(
        &self,
        peer: IpAddr,
        lines: impl DoubleEndedIterator<Item = &'a [u8]>,
    ) -> Option<IpAddr> {
        let mut hops =
            lines.rev().flat_map(|line| line.rsplit(|&byte| byte == b',')).map(client_address);
        let mut client = None;
        while self.trusts(client.unwrap_or(peer))
            && let Some(Some(hop)) = hops.next()
        {
            client = Some(hop);
        }
        client
    }
}

/// An address as proxies and logs write it, perhaps with a port.
pub(crate) fn client_address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?.trim();
    text.parse()
        .or_else(|_| text.parse().map(|it: SocketAddr| it.ip()))
        .ok()
        .map(|it| it.to_canonical())
}

fn known_crawler(name: &str) -> Result<&'static str, Mistake> {
    crawlers::known(name).map(|it| &*it.name).ok_or_else(|| {
        let problem = format!("`{name}` is not one of the known crawlers");
        match nearest(name, crawlers::table().iter().map(|it| &*it.name)) {
            Some(meant) => Mistake::misspelt(problem, meant),
            None => Mistake::new(problem, "`crawlgate crawlers` lists them"),
        }
    })
}

fn ranges_at(text: &str, document: &Document) -> Result<RangesAt, Mistake> {
    if !text.contains("://") {
        return Ok(RangesAt::File(document.path(text)));
    }
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(RangesAt::Url).ok_or_else(|| {
        Mistake::new(
            format!("`{text}` is not an HTTP or HTTPS URL"),
            "write a URL, or a file's name",
        )
    })
}

fn size(text: &str) -> Result<usize, Mistake> {
    // A bare `128` was more likely meant as mebibytes than as bytes.
    let has_unit = text == "0" || text.ends_with(char::is_alphabetic);
    let bytes = text
        .parse::<bytesize::ByteSize>()
        .ok()
        .filter(|it| has_unit && *it <= bytesize::ByteSize::tib(1));
    bytes.and_then(|it| it.as_u64().try_into().ok()).ok_or_else(|| {
        Mistake::new(
            format!("`{text}` is not a size with its unit, up to 1TiB"),
            "write it like `128MiB` or `1GiB`, or `\"0\"` for none",
        )
    })
}

impl Listeners {
    fn new(table: &ServerTable, report: &mut Report) -> Self {
        let mut taken: Vec<At<SocketAddr>> = Vec::new();
        let mut read = |texts: &[Text]| {
            let mut addresses = Vec::new();
            for text in texts {
                let Some(address) = report.parse(Code::BadAddress, text, socket_address) else {
                    continue;
                };
                if let Some(first) =
                    taken.iter().find(|first| first.value == address && address.port() != 0)
                {
                    (report.error(
                        Code::BadAddress,
                        text.span,
                        format!("{address} is listed twice"),
                    ))
                    .related(first.span, "first here")
                    .help("give each listener an address of its own");
                }
                taken.push(text.with(address));
                addresses.push(address);
            }
            addresses.sort_unstable();
            addresses
        };
        let (plain, tls) = (read(&table.listen), read(&table.listen_tls));
        let admin = read(table.listen_admin.as_slice()).pop();
        Self {
            plain: (table.listen.span.is_some() || !tls.is_empty()).then_some(plain),
            tls,
            admin,
        }
    }
}

impl Timeouts {
    fn new(table: &TimeoutsTable, report: &mut Report) -> Self {
        let mut read = |text: &Option<Text>, default_seconds| {
            let given = text.as_ref().and_then(|text| report.parse(Code::BadValue, text, duration));
            given.unwrap_or(Duration::from_secs(default_seconds))
        };
        Self {
            client_header: read(&table.client_header, 10),
            // Longer than the 60 s for which most load balancers keep an idle connection.
            client_idle: read(&table.client_idle, 75),
            client_stall: read(&table.client_stall, 60),
            origin_connect: read(&table.origin_connect, 5),
            origin_response: read(&table.origin_response, 60),
            origin_stall: read(&table.origin_stall, 60),
            stream_idle: read(&table.stream_idle, 3600),
            shutdown: read(&table.shutdown, 30),
        }
    }
}

impl Default for Timeouts {
    fn default() -> Self {
        Self::new(&TimeoutsTable::default(), &mut Report::default())
    }
}

pub(super) fn count(given: Option<At<u32>>, most: u32, report: &mut Report) -> Option<usize> {
    let given = given?;
    if !(1..=most).contains(&given.value) {
        report
            .error(Code::BadValue, given.span, format!("{given} is out of range"))
            .help(format!("write 1 to {most}, or leave the key out"));
    }
    Some(given.value as usize)
}

pub(super) fn duration(text: &str) -> Result<Duration, Mistake> {
    const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);
    let parsed = text
        .to_ascii_lowercase()
        .parse::<jiff::Span>()
        .and_then(|it| it.to_duration(jiff::SpanRelativeTo::days_are_24_hours()))
        .ok()
        .and_then(|it| Duration::try_from(it).ok());
    parsed.filter(|it| !it.is_zero() && *it <= LONGEST).ok_or_else(|| {
        Mistake::new(
            format!("`{text}` is not a duration above zero and at most 720h"),
            "write a number with its unit, as in `500ms`, `10s`, `2m` or `1h`",
        )
    })
}

pub(crate) fn socket_address(text: &str) -> Result<SocketAddr, Mistake> {
    text.parse().map_err(|_| {
        let port = text.rsplit(':').next().and_then(|port| port.parse::<u16>().ok()).unwrap_or(8080);
        Mistake::new(
            format!("`{text}` is not an IP address with a port"),
            format!("write `127.0.0.1:{port}` for this machine only, or `0.0.0.0:{port}` and `[::]:{port}` for everyone"),
        )
    })
}

pub(crate) fn network(text: &str) -> Result<IpNet, Mistake> {
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(|address| address.to_canonical().into()))
        .map_err(|_| {
            Mistake::new(
                format!("`{text}` is not an IP address or network"),
                "write `10.0.0.7` or `10.0.0.0/8`",
            )
        })
}
