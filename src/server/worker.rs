//! The worker threads, from their start to the end of their drain.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::task::Waker;

use foldhash::HashMap;
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::connection::accept::{Accepted, Acceptor};
use super::connection::listeners::Listener;
use super::{Shared, connection};

/// One worker's state, which only its own thread touches.
pub(super) struct Worker {
    pub(super) index: usize,
    pub(super) shared: &'static Shared,
    pub(super) is_draining: Cell<bool>,
    /// The tasks to wake when the drain starts. A channel would cost each a lock on every poll.
    pub(super) connections: RefCell<HashMap<tokio::task::Id, Waker>>,
}

pub(super) struct Workers {
    stop_accepting: oneshot::Sender<()>,
    /// Nothing is sent: it closes when the last thread ends.
    running: mpsc::Receiver<()>,
}

impl Workers {
    pub(super) async fn start(
        shared: &'static Shared,
        listeners: Vec<Listener>,
    ) -> io::Result<Self> {
        let count = shared.live.load().server.workers();
        let (workers, inboxes): (Vec<_>, Vec<_>) =
            std::iter::repeat_with(mpsc::unbounded_channel).take(count).unzip();
        let (stop_accepting, stop) = oneshot::channel();
        let (alive, running) = mpsc::channel(1);
        // The first worker accepts for all, so a daemon with one worker never switches threads.
        let mut acceptor = Some((Acceptor { listeners, workers, shared }, stop));
        for (index, inbox) in inboxes.into_iter().enumerate() {
            let (shared, acceptor, alive) = (shared, acceptor.take(), alive.clone());
            let (report, started) = oneshot::channel();
            std::thread::Builder::new().name(format!("worker-{index}")).spawn(move || {
                let _alive = alive;
                let runtime = match Builder::new_current_thread()
                    .enable_all()
                    .build_local(LocalOptions::default())
                {
                    Ok(runtime) => runtime,
                    Err(error) => return drop(report.send(Err(error))),
                };
                drop(report.send(Ok(())));
                if let Some((acceptor, stop)) = acceptor {
                    runtime.spawn_local(accept_until(acceptor, stop));
                }
                let worker = Worker {
                    index,
                    shared,
                    is_draining: Cell::new(false),
                    connections: RefCell::default(),
                };
                runtime.block_on(Rc::new(worker).serve(inbox));
                // A name lookup that hangs must not hold up the exit.
                runtime.shutdown_background();
            })?;
            started.await.map_err(io::Error::other)??;
        }
        Ok(Self { stop_accepting, running })
    }

    /// Resolves only if every worker has ended without being told to.
    pub(super) async fn failed(&mut self) {
        self.running.recv().await;
    }

    /// Stops accepting, and waits until the open connections have ended or have been cut.
    pub(super) async fn drain(mut self) {
        drop(self.stop_accepting);
        self.running.recv().await;
    }
}

async fn accept_until(acceptor: Acceptor, stop: oneshot::Receiver<()>) {
    let shared = acceptor.shared;
    tokio::select! {
        Err(error) = acceptor.run() => shared.messages.error(format_args!("cannot watch the listeners: {error}")),
        _ = stop => {}
    }
}

impl Worker {
    async fn serve(self: Rc<Self>, mut inbox: mpsc::UnboundedReceiver<Accepted>) {
        let mut tasks = JoinSet::new();
        loop {
            tokio::select! {
                accepted = inbox.recv() => match accepted {
                    Some(accepted) => drop(tasks.spawn_local(connection::serve(accepted, Rc::clone(&self)))),
                    None => break,
                },
                Some(ended) = tasks.join_next_with_id() => {
                    self.connections.borrow_mut().remove(&ended.map_or_else(|panic| panic.id(), |(id, _)| id));
                }
            }
        }
        self.is_draining.set(true);
        self.connections.take().into_values().for_each(Waker::wake);
        let limit = self.shared.live.load().server.timeouts.shutdown;
        drop(
            tokio::time::timeout(limit, async { while tasks.join_next().await.is_some() {} }).await,
        );
        tasks.shutdown().await;
    }
}
