//! One open file as a response.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;

use bytes::Bytes;
use headers::{ContentRange, HeaderMapExt, LastModified};
use http::header::{ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG, VARY};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use crate::fetch::Body;
use crate::fetch::descriptor::Descriptor;
use crate::message::conditions::{self, Selection, Validators};
use crate::pattern::{media, path};

/// Large enough to make system calls rare, small enough to stay in the processor's cache.
const CHUNK: u64 = 128 * 1024;

pub(crate) struct OpenFile {
    pub(super) file: File,
    pub(super) metadata: Metadata,
    /// The content coding of a precompressed file.
    pub(super) coding: Option<&'static str>,
}

impl OpenFile {
    pub(super) fn new(file: File) -> io::Result<Self> {
        Ok(Self { metadata: file.metadata()?, file, coding: None })
    }

    /// `name` is the file that was asked for, without a coding's ending.
    pub(super) fn respond(
        self,
        name: &[u8],
        validators: Validators,
        request: &Parts,
    ) -> Response<Body> {
        let length = self.metadata.len();
        let mut fields = HeaderMap::with_capacity(12);
        let (status, range) = match conditions::select(request, &validators, Some(length)) {
            Selection::Refused(refusal) => return refusal.map(Body::Memory),
            Selection::Whole => (StatusCode::OK, 0..length),
            Selection::NotModified => (StatusCode::NOT_MODIFIED, 0..0),
            Selection::Part(range) => {
                ContentRange::bytes(range.clone(), length)
                    .into_iter()
                    .for_each(|it| fields.typed_insert(it));
                (StatusCode::PARTIAL_CONTENT, range)
            }
        };
        fields.insert(ETAG, validators.etag);
        validators.modified.inspect(|&date| fields.typed_insert(LastModified::from(date)));
        fields.insert(VARY, HeaderValue::from_static("Accept-Encoding"));
        if status.is_success() {
            fields.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
        }
        self.response(status, fields, name, range)
    }

    /// An error page has no validators and no ranges.
    pub(super) fn respond_as_error(self, status: StatusCode, name: &[u8]) -> Response<Body> {
        let whole = 0..self.metadata.len();
        self.response(status, HeaderMap::new(), name, whole)
    }

    fn response(
        self,
        status: StatusCode,
        mut fields: HeaderMap,
        name: &[u8],
        range: Range<u64>,
    ) -> Response<Body> {
        if status != StatusCode::NOT_MODIFIED {
            fields.insert(CONTENT_TYPE, HeaderValue::from_static(content_type(name)));
            fields.insert(CONTENT_LENGTH, (range.end - range.start).into());
            fields.extend(
                self.coding.map(|coding| (CONTENT_ENCODING, HeaderValue::from_static(coding))),
            );
        }
        let body =
            FileBody { file: self.file, range, chunk: CHUNK, _descriptor: Descriptor::new() };
        let mut response = Response::new(Body::File(body));
        (*response.status_mut(), *response.headers_mut()) = (status, fields);
        response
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
    pub(in crate::fetch) chunk: u64,
    _descriptor: Descriptor,
}

impl FileBody {
    pub(in crate::fetch) fn remaining(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub(in crate::fetch) fn next_chunk(&mut self) -> Option<io::Result<Bytes>> {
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
