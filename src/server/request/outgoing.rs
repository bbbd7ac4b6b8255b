//! A response's body on its way to the client. The request counts as open until it is dropped.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::record::Record;
use crate::fetch::{self, Failure};
use crate::server::connection::{Connection, http2};

/// Marks its connection as busy for as long as it lives.
pub(super) struct OpenRequest(pub(super) Rc<Connection>);

impl OpenRequest {
    pub(super) fn new(client: Rc<Connection>) -> Self {
        client.activity.request_began();
        Self(client)
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.0.activity.request_ended();
    }
}

pub(in crate::server) struct Outgoing {
    pub(super) body: fetch::Body,
    /// The site's name, for the message if the body fails.
    pub(super) site: Arc<str>,
    pub(super) _record: Option<Box<Record>>,
    pub(super) open: OpenRequest,
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        http2::note_turn(polled.is_ready());
        if let Poll::Ready(Some(Err(failure))) = &polled {
            let (messages, site) = (&self.open.0.worker.shared.messages, &self.site);
            messages.error(format_args!("site {site}: a response was cut short: {failure}"));
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
