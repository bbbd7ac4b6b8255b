//! A response whose body is read into memory, as far as is needed.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, Response, StatusCode};
use http_body::Body;

/// A file's reads never wait, so other requests get a turn after this much.
const TURN: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum Broken {
    #[error("its body was cut short")]
    Cut,
    #[error("there is no room to filter it while other clients are slow to take theirs")]
    Crowded,
}

pub(super) struct Reading<B> {
    pub(super) status: StatusCode,
    pub(super) fields: HeaderMap,
    pub(super) bytes: Vec<u8>,
    /// `None` once all of it is read.
    pub(super) rest: Option<Pin<Box<B>>>,
}

impl<B: Body<Data = Bytes>> Reading<B> {
    pub(super) fn new(response: Response<B>) -> Self {
        let (head, body) = response.into_parts();
        Self {
            status: head.status,
            fields: head.headers,
            bytes: Vec::new(),
            rest: Some(Box::pin(body)),
        }
    }

    /// Reads until there are more than `length` bytes, or no more to come.
    pub(super) fn poll_past(
        &mut self,
        length: usize,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Broken>> {
        let start = self.bytes.len();
        while let Some(body) = self.rest.as_mut().filter(|_| self.bytes.len() <= length) {
            if self.bytes.len() > start + TURN {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            match ready!(body.as_mut().poll_frame(cx)) {
                Some(frame) => self.bytes.extend_from_slice(
                    &frame.map_err(|_| Broken::Cut)?.into_data().unwrap_or_default(),
                ),
                None => self.rest = None,
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// Whether a body is plain or gzip, which are all that is read here.
pub(super) fn is_readable(fields: &HeaderMap) -> bool {
    let is_known = |coding: &[u8]| {
        ["gzip", "x-gzip", "identity"].iter().any(|it| coding.eq_ignore_ascii_case(it.as_bytes()))
    };
    fields.get_all(CONTENT_ENCODING).iter().all(|coding| is_known(coding.as_bytes()))
}
