//! What one URL answered, kept small: a crawl holds thousands of these.

use http::header::{CONTENT_TYPE, REFRESH};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use url::Url;

use super::client::{self, Answer, FetchError, PATIENCE};
use super::html::{Document, Role, refresh_target};
use crate::message::link;
use crate::pattern::{field, media, path};
use crate::tags::X_ROBOTS_TAG;
use crate::tags::directive::Flags;
use crate::tags::set::{Directives, TagSet};

/// Googlebot reads no further.
pub(super) const LARGEST_PAGE_MIB: usize = 2;
/// Of a page's directive lines, and of its canonicals. No real page comes near these.
const MOST_KEPT: usize = 64;
const LONGEST_KEPT: usize = 512;

#[derive(Debug, Default)]
pub(crate) enum Outcome {
    #[default]
    Success,
    /// By its status, or by a meta refresh.
    Redirect(Url),
    /// Any other status.
    Refused(StatusCode),
    Failed(String),
}

/// X-Robots-Tag lines, or meta tags written as such.
#[derive(Debug, Default)]
pub(crate) struct Lines(pub(super) Vec<String>);

#[derive(Debug, Default)]
pub(crate) struct Page {
    pub(crate) outcome: Outcome,
    pub(super) status: StatusCode,
    pub(crate) header: Lines,
    pub(crate) meta: Lines,
    pub(super) header_canonicals: Vec<Url>,
    pub(super) html_canonicals: Vec<Url>,
    /// One that is no HTTP URL, or is in the body.
    pub(super) ignored_canonical: Option<String>,
    /// Of the URL that a meta refresh leads to.
    pub(super) refresh_fragment: Option<Box<str>>,
    pub(super) content_type: String,
    /// Kept only to be compared with a policy.
    pub(super) fields: HeaderMap,
    /// Only its start was read.
    pub(super) is_cut: bool,
}

/// The URLs that a page names, until they are queued.
pub(crate) struct References {
    base: Url,
    found: Vec<(Role, String)>,
}

impl Page {
    pub(super) fn failed(error: &FetchError) -> Self {
        Self { outcome: Outcome::Failed(error.to_string()), ..Self::default() }
    }

    pub(super) fn missing() -> Self {
        let status = StatusCode::NOT_FOUND;
        Self { outcome: Outcome::Refused(status), status, ..Self::default() }
    }

    /// Reads the body only if it is HTML.
    pub(crate) async fn read(url: &Url, answer: Answer) -> (Self, Option<References>) {
        let values = |name: HeaderName| {
            let values = answer.fields.get_all(name).into_iter();
            kept(values.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()))
        };
        let mut page = Self {
            outcome: match answer.redirect(url) {
                Some(target) => Outcome::Redirect(target),
                None if answer.status.is_success() => Outcome::Success,
                None => Outcome::Refused(answer.status),
            },
            status: answer.status,
            header: Lines(values(X_ROBOTS_TAG)),
            header_canonicals: resolved(url, link::canonicals(&answer.fields)),
            ignored_canonical: kept(
                link::canonicals(&answer.fields).filter(|it| client::resolve(url, it).is_none()),
            )
            .pop(),
            content_type: values(CONTENT_TYPE).pop().unwrap_or_default(),
            // Copied, as each value would otherwise hold on to the buffer that it was read into.
            fields: (answer.fields.iter())
                .filter_map(|(name, value)| {
                    Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
                })
                .collect(),
            ..Self::default()
        };
        let refresh = values(REFRESH).pop().and_then(|it| refresh_target(&it));
        if !page.is_success() || !page.is_html(url) {
            answer.discard().await;
            return (page, None);
        }
        let content = match answer.read(LARGEST_PAGE_MIB << 20, PATIENCE).await {
            Ok(content) => content,
            Err(error) => return (Self::failed(&error), None),
        };
        let charset = field::split(page.content_type.as_bytes(), b';')
            .find_map(|item| field::parameter(item, "charset"));
        let document = Document::parse(&content.bytes, charset);
        let base = document.base.and_then(|base| client::resolve(url, &base));
        let base = base.unwrap_or_else(|| url.clone());
        page.is_cut = content.is_cut;
        page.meta = Lines(kept(document.meta.into_iter()));
        if let Some(text) = refresh.or(document.refresh)
            && let Some(next) = client::resolve(&base, &text).filter(|it| it != url)
        {
            page.refresh_fragment = text.split_once('#').map(|it| it.1.into());
            page.outcome = Outcome::Redirect(next);
            return (page, None);
        }
        page.html_canonicals = resolved(&base, document.canonicals.iter().cloned());
        let not_http =
            document.canonicals.into_iter().filter(|it| client::resolve(&base, it).is_none());
        let in_body =
            document.canonicals_in_body.into_iter().filter(|_| page.html_canonicals.is_empty());
        page.ignored_canonical =
            kept(not_http.chain(in_body).take(1)).pop().or(page.ignored_canonical);
        (page, Some(References { base, found: document.references }))
    }

    pub(super) fn is_success(&self) -> bool {
        matches!(self.outcome, Outcome::Success)
    }

    /// Whether the site failed here, rather than having no such page.
    pub(super) fn is_failure(&self) -> bool {
        match self.outcome {
            Outcome::Refused(status) => status.is_server_error() || crate::message::is_busy(status),
            _ => matches!(self.outcome, Outcome::Failed(_)),
        }
    }

    /// Where its noindex for `crawler` is written, if it has one.
    pub(super) fn noindex_in(&self, crawler: &str) -> Option<Channel> {
        let channels = [(&self.header, Channel::Header), (&self.meta, Channel::Meta)];
        channels.into_iter().find(|(lines, _)| lines.hides_from(crawler)).map(|it| it.1)
    }

    pub(super) fn canonicals(&self) -> impl Iterator<Item = &Url> {
        self.header_canonicals.iter().chain(&self.html_canonicals)
    }

    /// With no Content-Type, crawlers guess as browsers do.
    fn is_html(&self, url: &Url) -> bool {
        if self.content_type.is_empty() {
            let implied = path::extension(url.path().as_bytes()).and_then(media::of_page);
            return implied.is_none_or(|implied| implied == "text/html");
        }
        let essence = media::essence(self.content_type.as_bytes()).to_ascii_lowercase();
        matches!(&essence[..], b"text/html" | b"application/xhtml+xml")
    }
}

/// The two ways in which a page gives directives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Channel {
    Header,
    Meta,
}

impl std::fmt::Display for Channel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Header { "X-Robots-Tag" } else { "a meta tag" })
    }
}

/// Goes on a sentence that starts with the URL.
impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Success => f.write_str("answers"),
            Self::Redirect(target) => write!(f, "redirects to {target}"),
            Self::Refused(status) => write!(f, "answers {}", status.as_u16()),
            Self::Failed(cause) => write!(f, "cannot be fetched: {cause}"),
        }
    }
}

impl Lines {
    pub(super) fn tags(&self) -> TagSet {
        TagSet::from_lines(&self.0)
    }

    pub(crate) fn hides_from(&self, crawler: &str) -> bool {
        self.tags().hides_from(crawler)
    }

    /// The general directives together with the crawler's own.
    pub(super) fn told_to(&self, crawler: &str) -> Directives {
        let mut told = Directives::default();
        self.tags().obeyed_by(crawler).for_each(|directives| told.merge(directives));
        told.flags.set(Flags::NOINDEX, told.hides_at(jiff::Timestamp::now()));
        told
    }
}

impl References {
    pub(super) fn urls(&self) -> impl Iterator<Item = (Role, Url)> {
        let resolve =
            |(role, text): &(Role, String)| Some((*role, client::resolve(&self.base, text)?));
        self.found.iter().filter_map(resolve)
    }
}

fn kept(lines: impl Iterator<Item = String>) -> Vec<String> {
    lines
        .take(MOST_KEPT)
        .map(|line| line[..line.floor_char_boundary(LONGEST_KEPT)].into())
        .collect()
}

fn resolved(base: &Url, references: impl Iterator<Item = String>) -> Vec<Url> {
    let urls = references.take(MOST_KEPT).filter_map(|text| client::resolve(base, &text));
    // Boxed first, so that it keeps no room for more.
    urls.collect::<Box<[_]>>().into()
}
