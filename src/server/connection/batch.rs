//! Gathers all that an HTTP/2 connection writes in one turn into one write.
//!
//! h2 flushes after every DATA frame, so each response would cost a TLS record and a system call
//! of its own. Here its flushes wait until its turn ends, which delays nothing.

use std::cell::RefCell;
use std::io::{self, IoSlice, Write};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::server::TlsStream;

use super::socket::Watched;

/// With this much gathered, a further write sends it first.
const FULL: usize = 128 * 1024;
/// This much is encrypted at once, while it is still in the processor's cache.
const AT_ONCE: usize = 64 * 1024;

/// One handle goes to hyper as its stream, and the other stays with [`Batched`].
pub(super) struct Batch(Rc<RefCell<Gathered>>);

struct Gathered {
    stream: Box<TlsStream<Watched>>,
    /// What rustls has not been given yet.
    plain: Vec<u8>,
    /// That, and what waits in rustls.
    unsent: usize,
}

/// A connection whose writes are sent whenever it pauses.
pub(super) struct Batched<C> {
    pub(super) connection: C,
    batch: Batch,
}

impl<C> Batched<C> {
    pub(super) fn new(mut stream: Box<TlsStream<Watched>>, serve: impl FnOnce(Batch) -> C) -> Self {
        stream.get_mut().1.set_buffer_limit(None);
        let shared = Rc::new(RefCell::new(Gathered { stream, plain: Vec::new(), unsent: 0 }));
        Self { connection: serve(Batch(Rc::clone(&shared))), batch: Batch(shared) }
    }
}

impl<C: Future<Output = hyper::Result<()>> + Unpin> Future for Batched<C> {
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

impl Gathered {
    /// Has rustls encrypt what was gathered, and then `parts`. With no limit, it takes it all.
    fn encrypt(&mut self, parts: &[IoSlice<'_>]) -> io::Result<()> {
        let all: SmallVec<[_; 4]> =
            [IoSlice::new(&self.plain)].iter().chain(parts).copied().collect();
        let _all = self.stream.get_mut().1.writer().write_vectored(&all)?;
        drop(all);
        self.plain.clear();
        Ok(())
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.plain.is_empty() {
            self.encrypt(&[])?;
        }
        // An idle connection keeps no buffer, and the next busy one gets this one while it is warm.
        self.plain = Vec::new();
        Pin::new(&mut self.stream).poll_flush(cx).map_ok(|()| self.unsent = 0)
    }
}

impl AsyncRead for Batch {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.borrow_mut().stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Batch {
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
        if gathered.unsent >= FULL {
            ready!(gathered.poll_send(cx))?;
        }
        let length = parts.iter().map(|part| part.len()).sum();
        gathered.unsent += length;
        if gathered.plain.len() + length >= AT_ONCE {
            gathered.encrypt(parts)?;
        } else {
            if gathered.plain.capacity() == 0 {
                gathered.plain.reserve(AT_ONCE);
            }
            parts.iter().for_each(|part| gathered.plain.extend_from_slice(part));
        }
        Poll::Ready(Ok(length))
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
