//! One client connection: its handshake, the choice of protocol, and its limits.

pub(super) mod accept;
mod activity;
mod batch;
mod http1;
pub(super) mod http2;
pub(super) mod listeners;
mod rewound;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use self::accept::Accepted;
use self::activity::{Activity, Expiry, Watched};
use super::services::certificates::HTTP_2;
use super::worker::Worker;
use crate::fetch::Peer;
use crate::fetch::alarm::Alarm;

/// A larger request head gets 431.
pub(super) const LARGEST_HEAD: usize = 64 * 1024;

/// What a connection's requests share.
pub(super) struct Connection {
    pub(super) worker: Rc<Worker>,
    pub(super) peer: Peer,
    pub(super) activity: Rc<Activity>,
}

/// A client that breaks its connection has only itself to tell, so the error goes nowhere.
pub(super) async fn serve(accepted: Accepted, worker: Rc<Worker>) -> io::Result<()> {
    let Accepted { stream, peer, is_tls, seat: _seat } = accepted;
    let activity = Rc::new(Activity::new(worker.shared.live.load().server.timeouts));
    let stream = Watched { stream: TcpStream::from_std(stream)?, activity: Rc::clone(&activity) };
    let client = Rc::new(Connection { worker, peer: Peer::new(peer, is_tls), activity });
    // Each kind is boxed, so that an idle connection holds only the state of its own.
    if !is_tls {
        return Box::pin(http1::serve(stream, client)).await;
    }
    let mut handshake =
        Box::pin(TlsAcceptor::from(Arc::clone(&client.worker.shared.tls)).accept(stream));
    let stream = Box::new(client.supervise(&mut handshake, |_| {}).await??);
    drop(handshake);
    match stream.get_ref().1.alpn_protocol() {
        Some(HTTP_2) => Box::pin(http2::serve(stream, client)).await,
        _ => Box::pin(http1::serve(stream, client)).await,
    }
}

impl Connection {
    /// Runs `connection` within the client's limits. `close` asks it to end when it can.
    pub(super) async fn supervise<C: Future + Unpin>(
        &self,
        connection: &mut C,
        close: impl Fn(Pin<&mut C>),
    ) -> io::Result<C::Output> {
        let waker = std::future::poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        self.worker.connections.borrow_mut().insert(tokio::task::id(), waker);
        let mut alarm = Alarm::default();
        let mut is_closing = false;
        std::future::poll_fn(|cx| {
            loop {
                if let Poll::Ready(outcome) = Pin::new(&mut *connection).poll(cx) {
                    return Poll::Ready(Ok(outcome));
                }
                let is_draining = self.worker.is_draining.get();
                let deadline = self.activity.deadline(is_draining, is_closing);
                match deadline.filter(|&(at, _)| alarm.poll_until(at, cx).is_ready()) {
                    Some((_, Expiry::Drop)) => {
                        return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
                    }
                    Some((_, Expiry::Close)) => {}
                    None if is_draining && !is_closing && !self.activity.expects_head() => {}
                    None => return Poll::Pending,
                }
                is_closing = true;
                self.activity.closing_began();
                close(Pin::new(&mut *connection));
            }
        })
        .await
    }
}
