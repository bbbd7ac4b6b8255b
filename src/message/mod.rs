//! Parts of HTTP that the layer, the daemon and the audit all need.

pub(crate) mod answer;
pub(crate) mod conditions;
pub(crate) mod fields;
pub(crate) mod gzip;
pub(crate) mod link;
pub(crate) mod tally;

use std::time::{Duration, SystemTime};

use http::header::{ACCEPT_ENCODING, HOST, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderMap, HeaderName, StatusCode};

use crate::pattern::field;

/// RFC 8586.
pub(crate) const CDN_LOOP: HeaderName = HeaderName::from_static("cdn-loop");

/// The host that a request is for. A target's own authority overrides Host (RFC 9112 3.2.2).
pub(crate) fn host(request: &Parts) -> &str {
    match request.uri.authority() {
        Some(authority) => authority.as_str(),
        None => request.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default(),
    }
}

/// How much a request likes each content coding, from 0 for not at all to 1,000 (RFC 9110 12.5.3).
pub(crate) fn weights<const N: usize>(fields: &HeaderMap, codings: [&str; N]) -> [u16; N] {
    let (mut named, mut any, mut plain) = ([None; N], 0, 0);
    for item in fields
        .get_all(ACCEPT_ENCODING)
        .iter()
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b','))
    {
        let (name, rest) = item.split_at(memchr::memchr(b';', item).unwrap_or(item.len()));
        let given = (!rest.is_empty())
            .then(|| field::split(rest, b';').find_map(|it| field::parameter(it, "q")))
            .flatten();
        let weight = given.map_or(1000, |it| {
            str::from_utf8(it)
                .ok()
                .and_then(|it| it.parse::<f32>().ok())
                .map_or(0, |it| (it.min(1.0) * 1000.0) as u16)
        });
        let is = |coding: &str| name.trim_ascii().eq_ignore_ascii_case(coding.as_bytes());
        match codings.iter().position(|coding| is(coding)) {
            Some(at) => named[at] = Some(weight),
            None if is("*") => any = weight,
            None if is("identity") => plain = weight,
            None => {}
        }
    }
    named.map(|weight| Some(weight.unwrap_or(any)).filter(|it| *it >= plain).unwrap_or(0))
}

/// How long a response asks its client to wait.
pub(crate) fn retry_after(fields: &HeaderMap) -> Option<Duration> {
    let value = fields.get(RETRY_AFTER)?.to_str().ok()?;
    let until = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().map(Duration::from_secs).or_else(until)
}

/// Whether a response asks clients to come back later.
pub(crate) fn is_busy(status: StatusCode) -> bool {
    matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
}

/// Whether a response is a bot check in place of the page: AWS WAF's, or Cloudflare's.
pub(crate) fn is_challenge(status: StatusCode, fields: &HeaderMap) -> bool {
    status == StatusCode::ACCEPTED
        || fields.contains_key("x-amzn-waf-action")
        || fields.get("cf-mitigated").is_some_and(|it| it == "challenge")
}
