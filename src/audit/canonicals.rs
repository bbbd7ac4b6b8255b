//! Finds the canonicals and hreflang alternates that cannot work.

use http::StatusCode;
use url::{Host, Url};

use super::crawl::{Crawl, Landing, MOST_REDIRECTS};
use super::fix::Remedy;
use super::kind::Kind;
use super::page::{Outcome, Page};
use super::report::Finding;
use crate::pattern::path::CleanPath;

impl Crawl {
    pub(super) fn canonical(&self, url: &Url, page: &Page) -> Option<Finding> {
        // A page that is hidden itself has no place in search to lose.
        if self.hidden_itself(url).is_some() {
            return None;
        }
        let Some(target) = page.canonicals().next() else { return self.disregarded(url, page) };
        let remedy =
            || if page.html_canonicals.is_empty() { Remedy::Canonical(None) } else { Remedy::None };
        let other = page.canonicals().find(|other| *other != target).map(Url::as_str);
        let not_http = page.ignored_canonical.as_deref();
        if let Some(other) = other.or(not_http.filter(|_| !page.html_canonicals.is_empty())) {
            let finding =
                Finding::new(Kind::CanonicalConflict, url, "a page names several canonicals");
            return Some(finding.detail(format!("{target} and {other}")).remedy(remedy()));
        }
        let (kind, fault) = if target == url && !self.is_on_a_laptop(target) {
            return None;
        } else if target != url
            && matches!(self.landing(target), Landing::Page(last, _) if last == url)
        {
            (Kind::InvalidCanonical, "redirects back to it".to_owned())
        } else if self.handovers(url).skip(1).any(|it| it == url) {
            (Kind::DeadCanonical, "leads in a loop back to it".to_owned())
        } else {
            (Kind::DeadCanonical, self.why_unusable(target)?)
        };
        let finding = Finding::new(kind, url, format!("a page's canonical {fault}"));
        Some(finding.detail(format!("names {target}")).remedy(remedy()))
    }

    /// A sitemap's entry that hands its place to another URL.
    pub(super) fn listed_copy(&self, url: &Url, page: &Page) -> Option<Finding> {
        let spelt = |it: &Url| {
            (it.origin(), CleanPath::new(it.path()).encoded(), it.query().map(str::to_owned))
        };
        let target = page.canonicals().next().filter(|it| *it != url && spelt(it) != spelt(url))?;
        let finding = Finding::new(
            Kind::SitemapCanonical,
            url,
            "a URL in the sitemap names another as its canonical",
        );
        Some(finding.detail(format!("names {target}")))
    }

    pub(super) fn dead_alternates(&self) -> impl Iterator<Item = Finding> {
        self.alternates.iter().filter_map(|(alternate, named_by)| {
            let cause = format!("an hreflang alternate {}", self.why_unusable(alternate)?);
            Some(
                Finding::new(Kind::DeadAlternate, alternate, cause)
                    .detail(format!("named by {named_by}")),
            )
        })
    }

    pub(super) fn sitemap_on_a_laptop(&self) -> Option<Finding> {
        let (file, url) =
            self.sitemaps.on_loopback.as_ref().filter(|it| self.is_on_a_laptop(&it.1))?;
        let finding =
            Finding::new(Kind::InvalidSitemap, file, "the sitemap's URLs are on localhost");
        Some(finding.detail(format!("such as {url}")))
    }

    /// How a URL fails to be a page in search, as the end of a sentence about it.
    fn why_unusable(&self, url: &Url) -> Option<String> {
        if self.is_on_a_laptop(url) {
            return Some("is on localhost".to_owned());
        } else if matches!(url.host_str(), Some("http" | "https")) {
            return Some("has its scheme twice".to_owned());
        }
        // One on another host was never fetched, and is not under this robots.txt. No answer, or a
        // 429, says more about this crawl than about the page.
        if matches!(
            self.pages.get(url)?.outcome,
            Outcome::Failed(_) | Outcome::Refused(StatusCode::TOO_MANY_REQUESTS)
        ) {
            return None;
        }
        self.dead_end(url).or_else(|| self.hidden(url).map(|(at, hidden)| hidden.at(at, url)))
    }

    /// `url`, and then each URL that it hands its place to by a canonical or a redirect.
    fn handovers<'a>(&'a self, url: &'a Url) -> impl Iterator<Item = &'a Url> {
        let next = |url: &&'a Url| match self.pages.get(*url)? {
            Page { outcome: Outcome::Redirect(to), .. } => Some(to),
            page => page.canonicals().next().filter(|it| it != url),
        };
        std::iter::successors(Some(url), next).take(MOST_REDIRECTS)
    }

    /// Whether a URL is that of a development server. The server that is being audited is none.
    pub(super) fn is_on_a_laptop(&self, url: &Url) -> bool {
        is_loopback(url)
            && (self.is_folder || !is_loopback(&self.start) || url.host() != self.start.host())
    }

    /// For a page with no canonical that counts.
    fn disregarded(&self, url: &Url, page: &Page) -> Option<Finding> {
        let text = page.ignored_canonical.as_ref()?;
        Some(match super::client::resolve(url, text) {
            Some(target) => {
                let cause = "a page's canonical is in its `<body>`, where Google disregards it";
                Finding::new(Kind::InvalidCanonical, url, cause)
                    .detail(format!("names {target}"))
                    .remedy(Remedy::Canonical(
                        self.why_unusable(&target).is_none().then_some(target),
                    ))
            }
            None => Finding::new(
                Kind::DeadCanonical,
                url,
                "a page's canonical is not an HTTP or HTTPS URL",
            )
            .detail(format!("names {text}")),
        })
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
