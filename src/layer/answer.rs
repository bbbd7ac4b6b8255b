//! The responses that crawlgate makes itself.

use bytes::Bytes;
use http::header::{
    ALLOW, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, ETAG, IF_NONE_MATCH, RANGE,
};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};

use crate::pattern::field;
use crate::policy::robots::GeneratedRobots;

const PLAIN_TEXT: HeaderValue = HeaderValue::from_static("text/plain; charset=utf-8");

/// A response that says no more than its status. No cache may keep it: a 403 depends on the
/// User-Agent, and a 502 on the moment.
pub(crate) fn plain(status: StatusCode) -> Response<Bytes> {
    let mut response = text(status, format!("{status}\n").into());
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub(crate) fn text(status: StatusCode, text: Bytes) -> Response<Bytes> {
    let length = text.len().into();
    let mut response = Response::new(text);
    *response.status_mut() = status;
    response.headers_mut().extend([(CONTENT_TYPE, PLAIN_TEXT), (CONTENT_LENGTH, length)]);
    response
}

/// The 405 of something that can only be read.
pub(crate) fn read_only() -> Response<Bytes> {
    let mut response = plain(StatusCode::METHOD_NOT_ALLOWED);
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}

pub(crate) fn is_read(method: &Method) -> bool {
    method == Method::GET || method == Method::HEAD
}

/// Whether a request has a condition or a range. Most have neither, and one pass over the names
/// shows it.
pub(crate) fn is_conditional(fields: &HeaderMap) -> bool {
    fields.keys().any(|name| name == RANGE || name.as_str().starts_with("if-"))
}

/// Takes the request's fields, and reuses their map for the response.
pub(super) fn robots_txt(
    robots: &GeneratedRobots,
    method: &Method,
    fields: &mut HeaderMap,
) -> Response<Bytes> {
    if !is_read(method) {
        return read_only();
    }
    let is_current = |tag: &[u8]| {
        tag == b"*" || tag.strip_prefix(b"W/").unwrap_or(tag) == robots.etag.as_bytes()
    };
    let is_cached = fields
        .get_all(IF_NONE_MATCH)
        .iter()
        .any(|line| field::etags(line.as_bytes()).any(is_current));
    let mut response = Response::new(Bytes::new());
    *response.headers_mut() = std::mem::take(fields);
    response.headers_mut().clear();
    if is_cached {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
    } else {
        *response.body_mut() = robots.text.clone();
        response.headers_mut().insert(CONTENT_TYPE, PLAIN_TEXT);
        response.headers_mut().insert(CONTENT_LENGTH, robots.length.clone());
    }
    response.headers_mut().insert(ETAG, robots.etag.clone());
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("public, max-age=300"));
    response
}
