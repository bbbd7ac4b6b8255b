//! Parts of HTTP that the layer, the daemon and the audit all need.

pub(crate) mod answer;
pub(crate) mod conditions;
pub(crate) mod fields;
pub(crate) mod link;

use http::header::HOST;
use http::request::Parts;

/// The host that a request is for. A target's own authority overrides Host (RFC 9112 3.2.2).
pub(crate) fn host(request: &Parts) -> &str {
    match request.uri.authority() {
        Some(authority) => authority.as_str(),
        None => request.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default(),
    }
}
