//! One open file as a response: its type, validators and ranges (RFC 9110 13 and 14).

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::time::SystemTime;

use bytes::Bytes;
use headers::{
    ContentRange, ETag, HeaderMapExt, IfMatch, IfModifiedSince, IfNoneMatch, IfRange,
    IfUnmodifiedSince, LastModified,
};
use http::header::{
    ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG, RANGE, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Version};

use super::validators::Validators;
use crate::layer::{ResponseBody, answer};
use crate::origin::body::Body;
use crate::pattern::{media, path};

/// Large enough to make system calls rare, small enough to stay in the processor's cache.
const CHUNK: u64 = 128 * 1024;
/// One HTTP/2 connection may stall a hundred streams, and each then holds a few chunks.
const HTTP_2_CHUNK: u64 = 32 * 1024;

pub(super) struct Found {
    pub(super) file: File,
    pub(super) metadata: Metadata,
    /// The content coding of a precompressed file.
    pub(super) coding: Option<&'static str>,
}

impl Found {
    pub(super) fn new(file: File) -> io::Result<Self> {
        Ok(Self { metadata: file.metadata()?, file, coding: None })
    }

    /// `name` is the file that was asked for, without a coding's ending.
    pub(super) fn respond(
        self,
        name: &[u8],
        validators: &Validators,
        request: &Parts,
    ) -> Response<ResponseBody<Body>> {
        let length = self.metadata.len();
        let (status, range) = match answer::is_conditional(&request.headers) {
            true => evaluate(request, validators, length),
            false => (StatusCode::OK, 0..length),
        };
        let mut fields = HeaderMap::with_capacity(12);
        fields.insert(ETAG, validators.etag.clone());
        fields.typed_insert(LastModified::from(validators.modified));
        fields.insert(VARY, HeaderValue::from_static("Accept-Encoding"));
        match status {
            StatusCode::OK | StatusCode::NOT_MODIFIED => {}
            StatusCode::PARTIAL_CONTENT => ContentRange::bytes(range.clone(), length)
                .into_iter()
                .for_each(|it| fields.typed_insert(it)),
            _ => {
                let mut refusal = answer::plain(status);
                if status == StatusCode::RANGE_NOT_SATISFIABLE {
                    refusal.headers_mut().typed_insert(ContentRange::unsatisfied_bytes(length));
                }
                return ResponseBody::own(refusal, &request.method);
            }
        }
        if status.is_success() {
            fields.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
        }
        self.response(status, fields, name, range, request)
    }

    pub(super) fn respond_not_found(self, request: &Parts) -> Response<ResponseBody<Body>> {
        let whole = 0..self.metadata.len();
        self.response(StatusCode::NOT_FOUND, HeaderMap::new(), b"404.html", whole, request)
    }

    fn response(
        self,
        status: StatusCode,
        mut fields: HeaderMap,
        name: &[u8],
        range: Range<u64>,
        request: &Parts,
    ) -> Response<ResponseBody<Body>> {
        let mut response = Response::new(ResponseBody::default());
        if status != StatusCode::NOT_MODIFIED {
            fields.insert(CONTENT_TYPE, HeaderValue::from_static(content_type(name)));
            fields.insert(CONTENT_LENGTH, (range.end - range.start).into());
            fields.extend(
                self.coding.map(|coding| (CONTENT_ENCODING, HeaderValue::from_static(coding))),
            );
            if request.method != Method::HEAD {
                let chunk = if request.version == Version::HTTP_2 { HTTP_2_CHUNK } else { CHUNK };
                let body = FileBody { file: self.file, range, chunk };
                *response.body_mut() = ResponseBody::inner(Body::File(body));
            }
        }
        (*response.status_mut(), *response.headers_mut()) = (status, fields);
        response
    }
}

/// The status that a request's conditions and range call for, and the bytes to send with it.
fn evaluate(request: &Parts, validators: &Validators, length: u64) -> (StatusCode, Range<u64>) {
    let Validators { modified, is_date_shared, .. } = *validators;
    let etag: Option<ETag> = validators.etag.to_str().ok().and_then(|it| it.parse().ok());
    let Some(etag) = &etag else { return (StatusCode::OK, 0..length) };
    // Only the very date counts: a rollback brings back a file with an earlier one.
    let is_current = |date: SystemTime| date == modified && !is_date_shared;
    let fields = &request.headers;
    let is_expected = (fields.typed_get::<IfMatch>().map(|it| it.precondition_passes(etag)))
        .or_else(|| {
            fields.typed_get::<IfUnmodifiedSince>().map(|it| it.precondition_passes(modified))
        });
    let is_new = (fields.typed_get::<IfNoneMatch>().map(|it| it.precondition_passes(etag)))
        .or_else(|| fields.typed_get::<IfModifiedSince>().map(|it| !is_current(it.into())));
    // A date must match exactly (RFC 9110 13.1.5), or parts of two files could be joined.
    let is_same = |it: IfRange| {
        it == IfRange::date(modified) && !is_date_shared || !it.is_modified(Some(etag), None)
    };
    let resumes =
        !fields.contains_key(http::header::IF_RANGE) || fields.typed_get().is_some_and(is_same);
    let range = fields.get(RANGE).filter(|_| request.method == Method::GET && resumes);
    match (is_expected, is_new, range.and_then(|range| single_range(range.to_str().ok()?, length)))
    {
        (Some(false), ..) => (StatusCode::PRECONDITION_FAILED, 0..0),
        (_, Some(false), _) => (StatusCode::NOT_MODIFIED, 0..0),
        (.., Some(range)) if range.is_empty() => (StatusCode::RANGE_NOT_SATISFIABLE, range),
        (.., Some(range)) => (StatusCode::PARTIAL_CONTENT, range),
        (.., None) => (StatusCode::OK, 0..length),
    }
}

/// The part of the file that one range asks for, empty if it lies outside. Anything else, several
/// ranges included, gets the whole file, as RFC 9110 14.2 allows.
fn single_range(value: &str, length: u64) -> Option<Range<u64>> {
    match value.to_ascii_lowercase().strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", suffix) => Some(length.saturating_sub(suffix.parse().ok()?)..length),
        (first, "") => Some(first.parse().ok()?..length),
        (first, last) => {
            let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then(|| first..last.saturating_add(1).min(length))
        }
    }
}

/// HTML, CSS and XML declare their own encoding; plain text cannot.
fn content_type(name: &[u8]) -> &'static str {
    match path::extension(name).and_then(media::by_extension) {
        Some("text/plain") => "text/plain; charset=utf-8",
        Some("text/markdown") => "text/markdown; charset=utf-8",
        Some("text/prs.fallenstein.rst") => "text/prs.fallenstein.rst; charset=utf-8",
        known => known.unwrap_or("application/octet-stream"),
    }
}

pub(crate) struct FileBody {
    file: File,
    range: Range<u64>,
    /// The most to read at once.
    chunk: u64,
}

impl FileBody {
    pub(in crate::origin) fn remaining(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub(in crate::origin) fn next_chunk(&mut self) -> Option<io::Result<Bytes>> {
        let wanted =
            Some(self.remaining().min(self.chunk) as usize).filter(|&wanted| wanted > 0)?;
        let mut chunk = Vec::with_capacity(wanted);
        Some(
            match rustix::io::pread(
                &self.file,
                rustix::buffer::spare_capacity(&mut chunk),
                self.range.start,
            ) {
                Ok(0) => Err(io::Error::new(
                    io::ErrorKind::UnexpectedEof,
                    "the file shrank while it was being sent",
                )),
                Ok(_) => {
                    chunk.truncate(wanted);
                    self.range.start += chunk.len() as u64;
                    Ok(chunk.into())
                }
                Err(errno) => Err(errno.into()),
            },
        )
    }
}
