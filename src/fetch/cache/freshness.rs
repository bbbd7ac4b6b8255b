//! What a response's fields let a shared cache do with it, and how old it is (RFC 9111 3 and 4.2).

use std::time::{Duration, Instant, SystemTime};

use http::header::{AGE, CACHE_CONTROL, DATE, EXPIRES, PRAGMA, SET_COOKIE};
use http::{HeaderMap, HeaderName, StatusCode};

use crate::fetch::remote::tokens;
use crate::message::fields;
use crate::pattern::field;

#[derive(Debug, Clone, Copy)]
pub(super) struct Freshness {
    /// `None` if the origin gave it none.
    lifetime: Option<Duration>,
    /// How long past that it may stand in while the origin is down.
    grace: Duration,
    pub(super) is_public: bool,
    age_on_arrival: Duration,
    arrived: Instant,
}

/// The directives in the lines of one field.
struct Directives<'a>(&'a HeaderMap, HeaderName);

/// Whether a shared cache may keep a response, were it for a plain GET.
pub(super) fn is_storable(status: StatusCode, fields: &HeaderMap) -> bool {
    let forbids = |it: Directives<'_>| it.has("private") || it.has("no-store");
    let takes_a_lifetime = matches!(status.as_u16(), 200 | 301 | 308 | 404 | 410);
    // These answer one request's own range or conditions.
    !matches!(status.as_u16(), ..200 | 206 | 304 | 412 | 416)
        && (takes_a_lifetime || stated_lifetime(fields).is_some())
        && !fields.contains_key(SET_COOKIE)
        && !forbids(Directives::of(fields))
        && !forbids(Directives::for_cdns(fields))
}

/// The oldest response that a request will take without a word from the origin.
pub(super) fn oldest_wanted(request: &HeaderMap) -> Duration {
    let directives = match request.contains_key(CACHE_CONTROL) {
        true => Directives::of(request),
        false => Directives(request, PRAGMA),
    };
    let oldest = directives.has("no-cache").then_some(Duration::ZERO);
    oldest.or_else(|| directives.seconds("max-age")).unwrap_or(Duration::MAX)
}

pub(super) fn is_public(fields: &HeaderMap) -> bool {
    Directives::of(fields).has("public")
}

pub(super) fn forbids_storing(request: &HeaderMap) -> bool {
    Directives::of(request).has("no-store")
}

impl Freshness {
    /// For a response that has just arrived, and was `asked` for then.
    pub(super) fn new(fields: &HeaderMap, asked: Instant) -> Self {
        let directives = Directives::of(fields);
        let is_never_fresh =
            directives.has("no-cache") || Directives::for_cdns(fields).has("no-cache");
        let is_strict = is_never_fresh
            || ["must-revalidate", "proxy-revalidate", "s-maxage"]
                .iter()
                .any(|it| directives.has(it));
        let stated_age = tokens(fields, AGE).next().and_then(seconds).unwrap_or_default();
        // Date has no fractions, which would make each response up to a second old.
        let apparent_age = date(fields, DATE).and_then(|it| it.elapsed().ok()).unwrap_or_default();
        let apparent_age = apparent_age.saturating_sub(Duration::from_secs(1));
        Self {
            lifetime: is_never_fresh.then_some(Duration::ZERO).or_else(|| stated_lifetime(fields)),
            grace: match is_strict {
                true => Duration::ZERO,
                false => directives.seconds("stale-if-error").unwrap_or(Duration::MAX),
            },
            is_public: is_public(fields),
            age_on_arrival: apparent_age.max(stated_age + asked.elapsed()),
            arrived: Instant::now(),
        }
    }

    pub(super) fn age(&self) -> Duration {
        self.age_on_arrival + self.arrived.elapsed()
    }

    /// `unstated` is the site's lifetime for a response with none.
    pub(super) fn lifetime(&self, unstated: Duration) -> Duration {
        self.lifetime.unwrap_or(unstated)
    }

    pub(super) fn may_stand_in(&self, unstated: Duration) -> bool {
        self.age() < self.lifetime(unstated).saturating_add(self.grace)
    }
}

/// One that cannot be read has run out.
fn stated_lifetime(fields: &HeaderMap) -> Option<Duration> {
    let directives = Directives::of(fields);
    directives.seconds("s-maxage").or_else(|| directives.seconds("max-age")).or_else(|| {
        fields.get(EXPIRES)?;
        let sent = date(fields, DATE).unwrap_or_else(SystemTime::now);
        Some(date(fields, EXPIRES).and_then(|it| it.duration_since(sent).ok()).unwrap_or_default())
    })
}

/// `None` unless the field has one line, and that is a date.
pub(super) fn date(fields: &HeaderMap, name: HeaderName) -> Option<SystemTime> {
    let mut lines = fields.get_all(name).into_iter();
    let line = lines.next().filter(|_| lines.next().is_none())?;
    httpdate::parse_http_date(line.to_str().ok()?).ok()
}

fn seconds(digits: &[u8]) -> Option<Duration> {
    let is_number = !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
    let digits = str::from_utf8(digits).ok().filter(|_| is_number)?;
    Some(Duration::from_secs(digits.parse().unwrap_or(u32::MAX).into()))
}

impl<'a> Directives<'a> {
    fn of(fields: &'a HeaderMap) -> Self {
        Self(fields, CACHE_CONTROL)
    }

    /// RFC 9213. Its lifetimes are for a CDN that the origin purges, so only its bans are heeded.
    fn for_cdns(fields: &'a HeaderMap) -> Self {
        Self(fields, HeaderName::from_static("cdn-cache-control"))
    }

    fn has(&self, name: &str) -> bool {
        fields::directives(self.0.get_all(&self.1))
            .any(|(found, _)| found.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
    }

    /// Zero if its value is no number.
    fn seconds(&self, name: &str) -> Option<Duration> {
        let value = tokens(self.0, self.1.clone()).find_map(|it| field::parameter(it, name))?;
        Some(seconds(value).unwrap_or_default())
    }
}
