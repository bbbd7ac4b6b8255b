//! What a client connection is waiting for, and for how long it may.
//!
//! hyper has no limit on a stalled write or an idle HTTP/2 connection, and sets a timer anew for
//! every head. So the socket and the requests record their state here, under one lazy timer.

use std::cell::{Cell, OnceCell};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;

use crate::config::settings::Timeouts;

/// In a drain, how long a client that has just connected, or is sending a head, may go on.
const LAST_CHANCE: Duration = Duration::from_secs(1);

/// What to do when a wait runs out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::server) enum Expiry {
    /// Say goodbye as the protocol does.
    Close,
    Drop,
}

#[derive(Debug)]
pub(in crate::server) struct Activity {
    pub(in crate::server) timeouts: Timeouts,
    open_requests: Cell<usize>,
    expects_head: Cell<bool>,
    /// With no request open, since when. It is read from the clock only once there is a wait.
    waiting_since: Cell<Option<Instant>>,
    blocked_since: Cell<Option<Instant>>,
    /// Set for HTTP/2, whose requests end in tasks of their own.
    pub(in crate::server) multiplexer: OnceCell<Waker>,
    /// Ending now must look like a failure, not like the end of a response.
    pub(in crate::server) needs_reset: Cell<bool>,
}

impl Activity {
    pub(in crate::server) fn new(timeouts: Timeouts) -> Self {
        Self {
            timeouts,
            open_requests: Cell::new(0),
            expects_head: Cell::new(true),
            waiting_since: Cell::new(None),
            blocked_since: Cell::new(None),
            multiplexer: OnceCell::new(),
            needs_reset: Cell::new(false),
        }
    }

    pub(in crate::server) fn request_began(&self) {
        self.open_requests.update(|open| open + 1);
        self.expects_head.set(false);
        self.waiting_since.set(None);
    }

    pub(in crate::server) fn request_ended(&self) {
        self.open_requests.update(|open| open - 1);
        if let Some(connection) = self.multiplexer.get().filter(|_| self.open_requests.get() == 0) {
            connection.wake_by_ref();
        }
    }

    /// Whether a request may be on its way, which closing now would lose.
    pub(in crate::server) fn expects_head(&self) -> bool {
        self.expects_head.get()
    }

    /// Since when nothing has been under way, if nothing is.
    pub(in crate::server) fn idle_since(&self) -> Option<Instant> {
        let is_idle = self.open_requests.get() == 0
            && !self.expects_head()
            && self.blocked_since.get().is_none();
        is_idle.then(|| stamp(&self.waiting_since))
    }

    /// Starts the wait for a closing connection's last bytes.
    pub(in crate::server) fn closing_began(&self) {
        self.waiting_since.set(None);
    }

    /// When the present wait runs out. `None` while the wait is an origin's.
    pub(in crate::server) fn deadline(
        &self,
        is_draining: bool,
        is_closing: bool,
    ) -> Option<(Instant, Expiry)> {
        if let Some(since) = self.blocked_since.get() {
            return Some((since + self.timeouts.client_stall, Expiry::Drop));
        }
        if self.open_requests.get() > 0 {
            return None;
        }
        if self.expects_head() {
            let limit = self.timeouts.client_header;
            let limit = if is_draining { limit.min(LAST_CHANCE) } else { limit };
            return Some((stamp(&self.waiting_since) + limit, Expiry::Drop));
        }
        let since = stamp(&self.waiting_since);
        Some(match is_closing {
            true => (since + self.timeouts.client_stall, Expiry::Drop),
            false => (since + self.timeouts.client_idle, Expiry::Close),
        })
    }

    /// Starts the wait for a head, unless one is under way.
    pub(in crate::server) fn received(&self) {
        if self.open_requests.get() == 0 && self.multiplexer.get().is_none() && !self.expects_head()
        {
            self.expects_head.set(true);
            self.waiting_since.set(None);
        }
    }

    fn wrote<T>(&self, outcome: Poll<T>) -> Poll<T> {
        match (&outcome, self.blocked_since.get()) {
            (Poll::Pending, None) => self.blocked_since.set(Some(Instant::now())),
            (Poll::Ready(_), Some(_)) => {
                self.blocked_since.set(None);
                if !self.expects_head() {
                    self.waiting_since.set(None);
                }
            }
            _ => {}
        }
        outcome
    }
}

/// The time in `since`, which is set to now if it has none.
fn stamp(since: &Cell<Option<Instant>>) -> Instant {
    let time = since.get().unwrap_or_else(Instant::now);
    since.set(Some(time));
    time
}

/// A client's socket, beneath any TLS, that reports to its [`Activity`].
#[derive(Debug)]
pub(in crate::server) struct Watched {
    pub(in crate::server) stream: TcpStream,
    pub(in crate::server) activity: Rc<Activity>,
}

impl Drop for Watched {
    fn drop(&mut self) {
        // A reset also frees at once what the kernel holds for a client that has stopped reading.
        if self.activity.needs_reset.get() || self.activity.blocked_since.get().is_some() {
            drop(socket2::SockRef::from(&self.stream).set_linger(Some(Duration::ZERO)));
        }
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if outcome.is_ready() {
            self.activity.received();
        }
        outcome
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.activity.wrote(outcome)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let outcome = poll_send(&self.stream, cx, parts);
        self.activity.wrote(outcome)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// tokio would use `writev`, which goes through the kernel's file layer and costs more. Rust
/// programs ignore SIGPIPE, so no flag is needed against it.
fn poll_send(
    stream: &TcpStream,
    cx: &mut Context<'_>,
    parts: &[IoSlice<'_>],
) -> Poll<io::Result<usize>> {
    let socket = socket2::SockRef::from(stream);
    let send = || match parts {
        [only] => socket.send(only),
        _ => socket.send_vectored(parts),
    };
    loop {
        ready!(stream.poll_write_ready(cx))?;
        match stream.try_io(Interest::WRITABLE, send) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => return Poll::Ready(outcome),
        }
    }
}
