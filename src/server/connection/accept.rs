//! Accepts connections, and gives each to the worker that has the fewest.
//!
//! `SO_REUSEPORT` would spread them by hash, and leave a CDN's few long-lived connections piled on
//! one worker.

use std::io;
use std::net::{IpAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::sync::{Notify, mpsc};

use super::listeners::{Listener, Role};
use crate::server::Shared;

/// Out of file descriptors, accepting fails at once for as long as a client waits.
pub(in crate::server) const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);
const WARN_EVERY: Duration = Duration::from_secs(60);

/// The open client connections.
#[derive(Debug)]
pub(in crate::server) struct Load {
    by_worker: Vec<AtomicUsize>,
    /// A connection has closed, or the limit has changed.
    pub(in crate::server) eased: Notify,
}

impl Load {
    pub(in crate::server) fn new(workers: usize) -> Self {
        Self {
            by_worker: std::iter::repeat_with(AtomicUsize::default).take(workers).collect(),
            eased: Notify::new(),
        }
    }

    pub(in crate::server) fn by_worker(&self) -> impl Iterator<Item = usize> {
        self.by_worker.iter().map(|open| open.load(SeqCst))
    }
}

/// A connection on its way to a worker.
pub(in crate::server) struct Accepted {
    pub(in crate::server) stream: TcpStream,
    pub(in crate::server) peer: IpAddr,
    pub(in crate::server) is_tls: bool,
    pub(in crate::server) seat: Seat,
}

/// Counts as one open connection until it is dropped.
pub(in crate::server) struct Seat {
    shared: &'static Shared,
    worker: usize,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.shared.load.by_worker[self.worker].fetch_sub(1, SeqCst);
        self.shared.load.eased.notify_one();
    }
}

pub(in crate::server) struct Acceptor {
    pub(in crate::server) listeners: Vec<Listener>,
    pub(in crate::server) workers: Vec<mpsc::UnboundedSender<Accepted>>,
    pub(in crate::server) shared: &'static Shared,
}

impl Acceptor {
    /// Runs until it is dropped, which closes the listeners and tells the workers to drain.
    pub(in crate::server) async fn run(self) -> io::Result<()> {
        let Self { listeners, workers, shared } = self;
        let sockets = listeners
            .into_iter()
            .map(|it| Ok((TcpListener::from_std(it.socket)?, it.role == Role::Tls)));
        let mut sockets: Vec<_> = sockets.collect::<io::Result<_>>()?;
        let mut last_worker = 0;
        let mut is_failing = false;
        let mut told_full = None;
        loop {
            wait_for_room(shared, &mut told_full).await;
            // Taking turns keeps a flood on one port from starving another.
            sockets.rotate_left(1);
            let (stream, peer, is_tls) = match std::future::poll_fn(|cx| poll_accept(&sockets, cx))
                .await
            {
                Ok(accepted) => accepted,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        shared.messages.error(format_args!("cannot accept a connection: {error}"));
                    }
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                    continue;
                }
            };
            is_failing = false;
            let in_turn = (1..=workers.len()).map(|step| (last_worker + step) % workers.len());
            last_worker = in_turn
                .min_by_key(|&worker| shared.load.by_worker[worker].load(SeqCst))
                .unwrap_or(0);
            shared.load.by_worker[last_worker].fetch_add(1, SeqCst);
            let seat = Seat { shared, worker: last_worker };
            drop(workers[last_worker].send(Accepted { stream, peer, is_tls, seat }));
        }
    }
}

/// Meanwhile further clients wait in the kernel's backlog, where nothing else shows them.
async fn wait_for_room(shared: &Shared, told: &mut Option<Instant>) {
    loop {
        let most = shared.live.load().server.max_connections;
        if shared.load.by_worker().sum::<usize>() < most {
            return;
        }
        if told.is_none_or(|told| told.elapsed() > WARN_EVERY) {
            *told = Some(Instant::now());
            shared
                .messages
                .warning(format_args!(" max_connections ({most}) is reached: new clients wait"));
        }
        shared.load.eased.notified().await;
    }
}

/// The socket leaves this runtime again, as it may belong on another worker's.
fn poll_accept(
    sockets: &[(TcpListener, bool)],
    cx: &mut Context<'_>,
) -> Poll<io::Result<(TcpStream, IpAddr, bool)>> {
    for (socket, is_tls) in sockets {
        if let Poll::Ready((stream, peer)) = socket.poll_accept(cx)? {
            return Poll::Ready(Ok((stream.into_std()?, peer.ip(), *is_tls)));
        }
    }
    Poll::Pending
}
