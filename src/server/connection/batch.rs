//! Gathers all that an HTTP/2 connection writes in one turn into one write.
//!
//! h2 flushes after every DATA frame, so each response would cost a TLS record and a system call
//! of its own. Here its flushes wait until its turn ends, which delays nothing.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// With this much gathered, a further write sends it first. rustls takes no more at once.
const FULL: usize = 48 * 1024;
/// Room for the frame that makes it full.
const CAPACITY: usize = 64 * 1024;

/// One handle goes to hyper as its stream, and the other stays with [`Batched`].
pub(super) struct Batch<S>(Rc<RefCell<Gathered<S>>>);

struct Gathered<S> {
    stream: S,
    bytes: BytesMut,
}

/// A connection whose writes are sent whenever it pauses.
pub(super) struct Batched<C, S> {
    pub(super) connection: C,
    batch: Batch<S>,
}

impl<C, S> Batched<C, S> {
    pub(super) fn new(stream: S, serve: impl FnOnce(Batch<S>) -> C) -> Self {
        let shared = Rc::new(RefCell::new(Gathered { stream, bytes: BytesMut::new() }));
        Self { connection: serve(Batch(Rc::clone(&shared))), batch: Batch(shared) }
    }
}

impl<C, S> Future for Batched<C, S>
where
    C: Future<Output = hyper::Result<()>> + Unpin,
    S: AsyncWrite + Unpin,
{
    type Output = io::Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.connection).poll(cx).map_err(io::Error::other);
        let sent = self.batch.0.borrow_mut().poll_send(cx);
        match (outcome, sent) {
            (Poll::Pending, Poll::Ready(Err(error))) => Poll::Ready(Err(error)),
            (outcome, _) => outcome,
        }
    }
}

impl<S: AsyncWrite + Unpin> Gathered<S> {
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.bytes.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.bytes))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.bytes.advance(written),
            }
        }
        // An idle connection keeps no buffer, and the next busy one gets this one while it is warm.
        self.bytes = BytesMut::new();
        Pin::new(&mut self.stream).poll_flush(cx)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Batch<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.borrow_mut().stream).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Batch<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut gathered = self.0.borrow_mut();
        if gathered.bytes.len() >= FULL {
            ready!(gathered.poll_send(cx))?;
        }
        let before = gathered.bytes.len();
        if before == 0 {
            gathered.bytes.reserve(CAPACITY);
        }
        parts.iter().for_each(|part| gathered.bytes.extend_from_slice(part));
        Poll::Ready(Ok(gathered.bytes.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut gathered = self.0.borrow_mut();
        ready!(gathered.poll_send(cx))?;
        Pin::new(&mut gathered.stream).poll_shutdown(cx)
    }
}
