//! What a request's conditions and range make of a body that is at hand (RFC 9110 13 and 14).

use std::ops::Range;
use std::time::SystemTime;

use bytes::Bytes;
use headers::{
    ContentRange, ETag, HeaderMapExt, IfMatch, IfModifiedSince, IfNoneMatch, IfRange,
    IfUnmodifiedSince,
};
use http::header::{IF_RANGE, RANGE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use http_range::{HttpRange, HttpRangeParseError};

use super::answer;

/// What tells one version of a body from another.
#[derive(Debug, Clone)]
pub(crate) struct Validators {
    pub(crate) etag: HeaderValue,
    /// In whole seconds.
    pub(crate) modified: Option<SystemTime>,
    /// Other bytes were served under the same date, so the date alone proves nothing.
    pub(crate) is_date_shared: bool,
}

#[derive(Debug)]
pub(crate) enum Selection {
    Whole,
    Part(Range<u64>),
    NotModified,
    /// A 412 or a 416.
    Refused(Box<Response<Bytes>>),
}

/// Whether a request has a condition or a range. Most have neither, and one pass over the names
/// shows it.
pub(crate) fn is_conditional(fields: &HeaderMap) -> bool {
    fields.keys().any(|name| name == RANGE || name.as_str().starts_with("if-"))
}

/// For a GET or a HEAD. With no `length`, ranges are ignored.
pub(crate) fn select(request: &Parts, validators: &Validators, length: Option<u64>) -> Selection {
    let fields = &request.headers;
    let etag = is_conditional(fields).then(|| validators.etag.to_str().ok()?.parse::<ETag>().ok());
    let Some(etag) = &etag.flatten() else { return Selection::Whole };
    // Only the very date counts: a rollback brings back a file with an earlier one.
    let date = validators.modified.filter(|_| !validators.is_date_shared);
    let is_expected =
        fields.typed_get::<IfMatch>().map(|it| it.precondition_passes(etag)).or_else(|| {
            Some(fields.typed_get::<IfUnmodifiedSince>()?.precondition_passes(validators.modified?))
        });
    if is_expected == Some(false) {
        return Selection::Refused(answer::plain(StatusCode::PRECONDITION_FAILED).into());
    }
    let is_held = match fields.typed_get::<IfNoneMatch>() {
        Some(held) => !held.precondition_passes(etag),
        None => fields.typed_get::<IfModifiedSince>().is_some_and(|it| Some(it.into()) == date),
    };
    if is_held {
        return Selection::NotModified;
    }
    let is_same =
        |it: IfRange| !it.is_modified(Some(etag), None) || Some(it) == date.map(IfRange::date);
    let resumes = !fields.contains_key(IF_RANGE) || fields.typed_get().is_some_and(is_same);
    let range = fields.get(RANGE).filter(|_| request.method == Method::GET && resumes);
    range.zip(length).map_or(Selection::Whole, |(range, length)| one_range(range, length))
}

/// Several ranges get the whole body, as RFC 9110 14.2 allows, and so does a malformed one.
fn one_range(value: &HeaderValue, length: u64) -> Selection {
    match HttpRange::parse_bytes(&value.as_bytes().to_ascii_lowercase(), length).as_deref() {
        Ok([it]) if it.length > 0 => Selection::Part(it.start..it.start + it.length),
        Err(HttpRangeParseError::NoOverlap) => {
            let mut refusal = answer::plain(StatusCode::RANGE_NOT_SATISFIABLE);
            refusal.headers_mut().typed_insert(ContentRange::unsatisfied_bytes(length));
            Selection::Refused(refusal.into())
        }
        _ => Selection::Whole,
    }
}
