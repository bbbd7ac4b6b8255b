//! Which URLs are sitemaps.
//!
//! What is or may be one is asked for whole and unconditionally. Any other XML response is looked
//! at as it passes, so an index's child is filtered even if nobody has fetched the index yet.

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};

use crate::layer::site_files::{Job, Memory};
use crate::message::fields::is_plain_xml;
use crate::pattern::media;
use crate::pattern::path::{Address, split_target};

pub(in crate::layer) fn may_be_one<B>(response: &Response<B>, target: &str) -> bool {
    let kind = response
        .headers()
        .get(CONTENT_TYPE)
        .map_or(&[][..], |it| media::essence(it.as_bytes()))
        .to_ascii_lowercase();
    response.status() == StatusCode::OK
        && (is_plain_xml(response.headers()) || kind.ends_with(b"gzip") || is_xml(target))
}

pub(super) fn is_xml(target: &str) -> bool {
    [".xml", ".xml.gz"].iter().any(|ending| split_target(target).0.ends_with(ending))
}

impl Job {
    /// Whether the site's robots.txt is to be fetched first, as its bans count too.
    pub(crate) fn needs_robots(&self) -> bool {
        self.policy.sites[self.site].keeps_robots && self.is_likely()
    }

    pub(in crate::layer) fn note_sitemap(&self, url: &str) {
        note(&self.memory, &self.policy.sites[self.site].name, url);
    }

    /// An `.xml`, or a URL with the word in it, counts until it has turned out to be something else.
    pub(super) fn is_likely(&self) -> bool {
        self.is_named()
            || (is_xml(&self.target) || self.target.contains("sitemap"))
                && !self.memory.named.contains_key(&self.key(self.target.clone()))
    }

    pub(super) fn is_named(&self) -> bool {
        let lines =
            self.policy.sites[self.site].robots.iter().flat_map(|robots| robots.file.lines());
        let mut listed = lines
            .filter(|line| line.ends_with(&self.target))
            .filter_map(|line| Address::parse(line.strip_prefix("Sitemap: ")?));
        is_xml(&self.target) && self.target.contains("sitemap")
            || listed.any(|it| it.target == self.target)
            || self.memory.named.get(&self.key(self.target.clone())).is_some_and(|it| it.0)
    }
}

pub(super) fn note(memory: &Memory, site: &Arc<str>, url: &str) {
    Address::parse(url)
        .into_iter()
        .for_each(|it| memory.named.insert((Arc::clone(site), it.target), (true, 0)));
}
