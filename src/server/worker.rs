//! The worker threads, from their start to the end of their drain.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::accept::inbox::{Inbox, Inboxes};
use super::{Shared, connection};

/// The allocator gives freed memory back only when it is next used, which on a quiet thread is never.
const RELEASE_MEMORY_EVERY: Duration = Duration::from_secs(2);

/// One worker's state, which only its own thread touches.
pub(super) struct Worker {
    pub(super) index: usize,
    pub(super) shared: &'static Shared,
    pub(super) is_draining: Cell<bool>,
}

/// Nothing is sent on it: it closes when the last thread ends.
pub(super) struct Workers(mpsc::Receiver<()>);

impl Workers {
    /// Returns once every worker runs. They drain when their inboxes are dropped.
    pub(super) async fn start(shared: &'static Shared) -> io::Result<(Self, Inboxes)> {
        let all: Vec<Arc<Inbox>> = shared.connections.by_worker().map(|_| Arc::default()).collect();
        let (inboxes, (alive, running)) = (Inboxes::new(all.clone()), mpsc::channel(1));
        for (index, inbox) in all.into_iter().enumerate() {
            let (alive, (report, started)) = (alive.clone(), oneshot::channel());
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
                runtime.block_on(
                    Rc::new(Worker { index, shared, is_draining: Cell::new(false) }).serve(&inbox),
                );
                // A name lookup that hangs must not hold up the exit.
                runtime.shutdown_background();
            })?;
            started.await.map_err(io::Error::other)??;
        }
        Ok((Self(running), inboxes))
    }

    /// Resolves once every worker has ended.
    pub(super) async fn ended(&mut self) {
        self.0.recv().await;
    }
}

impl Worker {
    async fn serve(self: Rc<Self>, inbox: &Inbox) {
        let mut tasks = JoinSet::new();
        let mut ticks = tokio::time::interval(RELEASE_MEMORY_EVERY);
        loop {
            tokio::select! {
                next = inbox.next() => match next {
                    Some((accepted, registration)) => {
                        tasks.spawn_local(connection::serve(accepted, registration, Rc::clone(&self)));
                    }
                    None => break,
                },
                Some(_) = tasks.join_next() => {}
                _ = ticks.tick() => mimalloc::collect(false),
            }
        }
        self.is_draining.set(true);
        self.shared.connections.wake_all();
        let limit = self.shared.live.load().server.timeouts.shutdown;
        drop(
            tokio::time::timeout(limit, async { while tasks.join_next().await.is_some() {} }).await,
        );
        tasks.shutdown().await;
    }
}
