//! Parts of HTTP that the layer, the daemon and the audit all need.

pub(crate) mod answer;
pub(crate) mod conditions;
pub(crate) mod fields;
pub(crate) mod gzip;
pub(crate) mod link;

use http::header::{ACCEPT_ENCODING, HOST};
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

/// Whether a request takes a content coding.
pub(crate) fn accepts(fields: &HeaderMap, coding: &str) -> bool {
    fields.get_all(ACCEPT_ENCODING).iter().flat_map(|line| field::split(line.as_bytes(), b',')).any(
        |item| {
            let mut parts = field::split(item, b';');
            let is_zero = |weight: &[u8]| weight.iter().all(|byte| b"0.".contains(byte));
            parts.next().is_some_and(|name| name.eq_ignore_ascii_case(coding.as_bytes()))
                && !parts.filter_map(|part| field::parameter(part, "q")).any(is_zero)
        },
    )
}

/// Whether a response is a bot check in place of the page: AWS WAF's, or Cloudflare's.
pub(crate) fn is_challenge(status: StatusCode, fields: &HeaderMap) -> bool {
    status == StatusCode::ACCEPTED
        || fields.contains_key("x-amzn-waf-action")
        || fields.get("cf-mitigated").is_some_and(|it| it == "challenge")
}
