//! Polite, bounded requests to one host.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, HOST, LOCATION, USER_AGENT};
use http::{HeaderMap, Request, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;
use tokio::time::{Instant, sleep_until, timeout};
use url::{Position, Url};

use super::local::Local;
use super::sitemap;
use crate::config::settings::Timeouts;
use crate::fetch::{Body, Endpoint, Failure, Pool, Sender, Upload, tls_to_origins};
use crate::message::gzip::unpack;
use crate::message::{is_busy, retry_after};

const AGENT: &str = concat!("crawlgate/", env!("CARGO_PKG_VERSION"), " (audit)");
/// For a response's head, and again for a page's body.
pub(super) const PATIENCE: Duration = Duration::from_secs(15);
/// The pause after each 429 or 503, where Retry-After asks for no more.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];
/// A URL that should wait longer than this is given up.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Google follows this many for robots.txt, and RFC 9309 asks for no more.
const MOST_REDIRECTS: usize = 5;
/// An unwanted body this short has arrived with its head, and reading it keeps the connection.
const SHORT_BODY: u64 = 4096;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FetchError {
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error("it took more than {} s", .0.as_secs())]
    TooSlow(Duration),
    #[error("no request can be made for it: {0}")]
    Unaskable(#[from] http::Error),
    #[error("its gzip is damaged: {0}")]
    Damaged(std::io::Error),
    #[error("it redirects in a loop, or more than {MOST_REDIRECTS} times")]
    RedirectLoop,
    #[error("it leads to another host, {0}")]
    Elsewhere(Box<Url>),
}

pub(crate) struct Client {
    /// Sent as Host in place of the URL's.
    pub(crate) host: Option<String>,
    /// The path that a folder is served at, with no final slash.
    pub(crate) mount: String,
    origins: Vec<(Rc<Server>, Url)>,
    timeouts: Timeouts,
    /// After a 429 or 503, every request waits.
    not_before: Cell<Instant>,
}

enum Server {
    Remote(Pool),
    Local(Local),
}

/// A response whose body has not been read.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) fields: HeaderMap,
    body: Body,
}

pub(super) struct Content {
    pub(super) bytes: Vec<u8>,
    /// There was more than the limit.
    pub(super) is_cut: bool,
    /// The file is gzipped twice, beside any Content-Encoding.
    pub(super) is_packed_twice: bool,
}

impl Client {
    pub(crate) fn new(site: &Url) -> Result<Self, rustls::Error> {
        let pool = |url: &Url| {
            let tls = (url.scheme() == "https").then(|| tls_to_origins(Vec::new())).transpose()?;
            Ok::<_, rustls::Error>(
                Server::Remote(Pool::new(Endpoint::new(url, tls), 1, None)).into(),
            )
        };
        Ok(Self::of(
            spellings(site)
                .map(|url| Ok((pool(&url)?, url)))
                .collect::<Result<_, rustls::Error>>()?,
        ))
    }

    /// For a copy of `site` that runs at `address`. It may speak plain HTTP though the site does not.
    pub(crate) async fn connecting_to(address: &Url, site: &Url) -> Result<Self, rustls::Error> {
        let at = |tls| {
            let pool = Pool::new(Endpoint::new(address, tls).named(site), 1, None);
            Self::at(Server::Remote(pool).into(), site)
        };
        if site.scheme() == "https" {
            let client = at(Some(tls_to_origins(Vec::new())?));
            match client.get(&super::crawl::on_host_of(site, "/robots.txt")).await {
                Err(FetchError::Failed(failure)) if !failure.is_about_certificate() => {}
                _ => return Ok(client),
            }
        }
        Ok(at(None))
    }

    /// For a folder. Its site is the one at `url`, else the one that its sitemap lists, else `host`.
    /// With `may_mount`, a build for a path below the root is served there.
    pub(crate) async fn local(
        local: Local,
        url: Option<Url>,
        host: &Url,
        may_mount: bool,
    ) -> (Self, Url) {
        let server = Rc::new(Server::Local(local));
        let probe = Self::at(Rc::clone(&server), host);
        let listed =
            if url.is_none() { sitemap::first_listed(&probe, host).await } else { Vec::new() };
        let site = url.as_ref().or(listed.first()).unwrap_or(host);
        let mount = if may_mount { probe.mount_of(&listed, host).await } else { None };
        let client = Self { mount: mount.unwrap_or_default(), ..Self::at(server, site) };
        let start = super::crawl::on_host_of(site, &client.mounted("/"));
        (client, start)
    }

    /// A path as it is on the host, whether or not it is written with the mount.
    pub(crate) fn mounted(&self, path: &str) -> String {
        let path = format!("/{}", path.trim_start_matches('/'));
        if self.is_in_mount(&path) { path } else { format!("{}{path}", self.mount) }
    }

    pub(super) fn is_in_mount(&self, path: &str) -> bool {
        super::frontier::is_in(&self.mount, path)
    }

    /// The paths of a folder's HTML files.
    pub(super) fn pages(&self) -> Vec<String> {
        match self.origins.first().map(|it| &*it.0) {
            Some(Server::Local(local)) => local.pages().map(|it| self.mounted(&it)).collect(),
            _ => Vec::new(),
        }
    }

    /// The shortest start that all `listed` paths have, and without which the first is a page.
    async fn mount_of(&self, listed: &[Url], any: &Url) -> Option<String> {
        let path = listed.first()?.path();
        let starts = path.match_indices('/').map(|(end, _)| end);
        for end in
            starts.take_while(|&end| listed.iter().all(|it| it.path().starts_with(&path[..=end])))
        {
            let answer = self.get(&super::crawl::on_host_of(any, &path[end..])).await.ok()?;
            if answer.status.as_u16() < 400 {
                return Some(path[..end].to_owned());
            }
        }
        None
    }

    fn at(server: Rc<Server>, site: &Url) -> Self {
        Self::of(spellings(site).map(|url| (Rc::clone(&server), url)).collect())
    }

    fn of(origins: Vec<(Rc<Server>, Url)>) -> Self {
        Self {
            host: None,
            mount: String::new(),
            origins,
            timeouts: Timeouts::default(),
            not_before: Instant::now().into(),
        }
    }

    pub(super) fn is_local(&self) -> bool {
        self.origins.iter().any(|(server, _)| matches!(**server, Server::Local(_)))
    }

    pub(super) fn is_on_site(&self, url: &Url) -> bool {
        self.server(url).is_some()
    }

    /// Follows redirects on this host, and gives the last URL with its answer.
    pub(crate) async fn follow(&self, url: &Url) -> Result<(Url, Answer), FetchError> {
        let mut url = url.clone();
        for _ in 0..=MOST_REDIRECTS {
            let answer = self.get(&url).await?;
            let Some(next) = answer.redirect(&url) else { return Ok((url, answer)) };
            answer.discard().await;
            url = next;
        }
        Err(FetchError::RedirectLoop)
    }

    /// The only place that sends a request, so none goes to another host.
    pub(super) async fn get(&self, url: &Url) -> Result<Answer, FetchError> {
        let server = self.server(url).ok_or_else(|| FetchError::Elsewhere(url.clone().into()))?;
        let mounted = match target(url).strip_prefix(&self.mount) {
            Some("") => Some("/"),
            rest => rest.filter(|it| it.starts_with('/')),
        };
        let request = Request::get(mounted.unwrap_or(target(url)))
            .header(
                HOST,
                self.host.as_deref().unwrap_or(&url[Position::BeforeHost..Position::AfterPort]),
            )
            .header(USER_AGENT, AGENT)
            .header(ACCEPT, "*/*")
            .header(ACCEPT_ENCODING, "gzip");
        let (head, ()) = request.body(())?.into_parts();
        let pool = match server {
            Server::Remote(pool) => pool,
            Server::Local(local) => {
                let mut answer = Answer::from(local.get(head, url.scheme() == "https").await?);
                let location = answer.fields.get_mut(LOCATION);
                if let Some(to) = location.filter(|it| it.as_bytes().starts_with(b"/")) {
                    let whole = [self.mount.as_bytes(), to.as_bytes()].concat();
                    *to = whole.try_into().map_err(http::Error::from)?;
                }
                return Ok(answer);
            }
        };
        let mut pauses = PAUSES.into_iter();
        loop {
            while self.not_before.get() > Instant::now() {
                sleep_until(self.not_before.get()).await;
            }
            let sender =
                Sender { worker: 0, timeouts: &self.timeouts, turn: None, first_read: usize::MAX };
            let sent = timeout(PATIENCE, pool.send(&head, Upload::default(), sender)).await;
            let answer = Answer::from(sent.map_err(|_| FetchError::TooSlow(PATIENCE))??);
            let Some(pause) = pauses.next().filter(|_| is_busy(answer.status)) else {
                return Ok(answer);
            };
            let asked = retry_after(&answer.fields).unwrap_or_default();
            let pause = if asked > LONGEST_PAUSE { pause } else { pause.max(asked) };
            self.not_before.set(self.not_before.get().max(Instant::now() + pause));
            if asked > LONGEST_PAUSE {
                return Ok(answer);
            }
        }
    }

    fn server(&self, url: &Url) -> Option<&Server> {
        let is_same = |own: &Url| {
            (own.scheme(), own.host_str(), own.port()) == (url.scheme(), url.host_str(), url.port())
        };
        self.origins.iter().find(|(_, own)| is_same(own)).map(|(server, _)| &**server)
    }
}

/// A site and, on the usual ports, the same host under the other scheme.
fn spellings(site: &Url) -> impl Iterator<Item = Url> + use<> {
    let mut twin = site.clone();
    let other_scheme = if site.scheme() == "https" { "http" } else { "https" };
    let has_twin = site.port().is_none() && twin.set_scheme(other_scheme).is_ok();
    std::iter::once(site.clone()).chain(has_twin.then_some(twin))
}

impl From<http::Response<Body>> for Answer {
    fn from(response: http::Response<Body>) -> Self {
        let (parts, body) = response.into_parts();
        Self { status: parts.status, fields: parts.headers, body }
    }
}

impl Answer {
    /// Where it redirects to, if it does.
    pub(super) fn redirect(&self, from: &Url) -> Option<Url> {
        let location = self.fields.get(LOCATION).filter(|_| self.status.is_redirection())?;
        resolve(from, &String::from_utf8_lossy(location.as_bytes()))
    }

    /// Up to `limit` bytes of the body, unpacked.
    pub(super) async fn read(
        mut self,
        limit: usize,
        patience: Duration,
    ) -> Result<Content, FetchError> {
        let mut bytes = Vec::new();
        let reading = async {
            while bytes.len() <= limit
                && let Some(frame) = self.body.frame().await
            {
                bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
            }
            Ok::<(), Failure>(())
        };
        timeout(patience, reading).await.map_err(|_| FetchError::TooSlow(patience))??;
        let mut is_cut = bytes.len() > limit;
        let packed = std::mem::take(&mut bytes);
        let layers = match unpack(&packed, limit + 1, &mut bytes) {
            Err(error) if !is_cut => return Err(FetchError::Damaged(error)),
            layers => layers.unwrap_or(0) + usize::from(bytes.starts_with(b"\x1f\x8b")),
        };
        is_cut |= bytes.len() > limit;
        bytes.truncate(limit);
        let is_packed_twice = layers > 1 + usize::from(self.fields.contains_key(CONTENT_ENCODING));
        Ok(Content { bytes, is_cut, is_packed_twice })
    }

    pub(super) async fn discard(self) {
        if self.body.size_hint().exact().is_some_and(|length| length <= SHORT_BODY) {
            drop(timeout(Duration::from_millis(200), self.body.collect()).await);
        }
    }
}

/// The path and query.
pub(super) fn target(url: &Url) -> &str {
    &url[Position::BeforePath..Position::AfterQuery]
}

/// A reference as the URL that a crawler would fetch, if it would.
pub(super) fn resolve(base: &Url, reference: &str) -> Option<Url> {
    /// The limit in sitemaps, and about what search engines index.
    const LONGEST_URL: usize = 2048;
    let mut url =
        base.join(reference).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    url.set_fragment(None);
    (url.as_str().len() <= LONGEST_URL).then_some(url)
}
