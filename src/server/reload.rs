//! A reload: build a whole snapshot off the request threads, then publish it with one store.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use annotate_snippets::Renderer;
use sd_notify::NotifyState;
use tokio::signal::unix::Signal;
use tokio::sync::{mpsc, oneshot};

use super::Shared;
use super::control::Outcome;
use super::observe::access_log::AccessLog;
use super::observe::messages::Level;
use super::services::Live;
use super::services::sources::Sources;
use crate::config::settings::LogTarget;
use crate::snapshot::{Certificates, Snapshot};

/// How much a reload yields to the workers, as `nice` counts.
const NICENESS: i32 = 10;
const TIDY_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Reloader {
    policy_file: PathBuf,
    shared: &'static Shared,
    /// Replaced snapshots that requests still use. Freeing a large one takes milliseconds, so it is
    /// done here and not by the last of those requests.
    retired: Vec<Arc<Live>>,
    sources: Sources,
}

impl Reloader {
    pub(super) fn new(policy_file: &Path, shared: &'static Shared, sources: Sources) -> Self {
        Self { sources, policy_file: policy_file.to_owned(), shared, retired: Vec::new() }
    }

    /// Reloads on each SIGHUP and each request from the control socket, and tidies in between.
    pub(super) async fn serve(
        mut self,
        mut hangup: Signal,
        mut requests: mpsc::Receiver<oneshot::Sender<Outcome>>,
    ) -> Infallible {
        let mut ticks = tokio::time::interval(TIDY_EVERY);
        loop {
            // A SIGHUP that comes during a reload is kept and starts another, so the last edit wins.
            tokio::select! {
                _ = hangup.recv() => drop(self.reload().await),
                Some(reply) = requests.recv() => drop(reply.send(self.reload().await)),
                _ = ticks.tick() => self.tidy(),
            }
        }
    }

    async fn reload(&mut self) -> Outcome {
        let now = NotifyState::monotonic_usec_now().ok();
        notify(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
        let shared = self.shared;
        let (snapshot, mut diagnostics) =
            self.build().await.unwrap_or_else(|error| (None, format!("error: {error}\n")));
        let mut reopen = |target: Option<&LogTarget>| {
            reopen_log(shared, target)
                .map_err(|error| diagnostics += &format!("error: {error}\n"))
                .is_ok()
        };
        let current = shared.access_log.load().as_ref().map(|log| log.target.clone());
        // A log that cannot be reopened holds up no policy, unless that policy is what moves it.
        let snapshot = match snapshot {
            Some(new) if new.0.server.access_log.as_deref() != current.as_ref() => {
                Some(new).filter(|new| reopen(new.0.server.access_log.as_deref()))
            }
            other => {
                reopen(current.as_ref());
                other
            }
        };
        let passed = snapshot.is_some();
        if let Some((snapshot, certificates)) = snapshot {
            shared.certificates.0.store(Arc::new(certificates));
            self.retired.push(shared.live.swap(Arc::new(Live::new(snapshot, &mut self.sources))));
        }
        shared.load.eased.notify_one();
        shared.metrics.record_reload(passed);
        let outcome = Outcome {
            passed,
            revision: shared.live.load().policy.revision().to_owned(),
            diagnostics,
        };
        shared.messages.write(
            if passed { Level::Info } else { Level::Error },
            format_args!("{}{outcome}", outcome.diagnostics),
        );
        // READY ends the reload for systemd, whether it passed or not.
        notify(&[NotifyState::Ready, NotifyState::Status(&outcome.to_string())]);
        self.tidy();
        outcome
    }

    /// Frees what nothing uses any more.
    fn tidy(&mut self) {
        self.retired.retain(|snapshot| Arc::strong_count(snapshot) > 1);
        self.sources.sweep();
        self.shared.messages.sum_up();
    }

    async fn build(&self) -> io::Result<(Option<(Snapshot, Certificates)>, String)> {
        let (path, running) =
            (self.policy_file.clone(), Arc::clone(&self.shared.live.load().server));
        let (done, built) = oneshot::channel();
        std::thread::Builder::new().name("reload".into()).spawn(move || {
            // Elsewhere than on Linux this would slow the whole process, not this thread.
            if cfg!(target_os = "linux") {
                let _ = rustix::process::nice(NICENESS);
            }
            let loaded = Snapshot::load(&path, Some(&running));
            drop(running);
            drop(done.send(loaded.map(|it| (it.accepted, it.report.render(&Renderer::styled())))));
        })?;
        built.await.map_err(io::Error::other)?.map_err(io::Error::other)
    }
}

/// Opens the access log, or opens it again after it was rotated.
pub(super) fn reopen_log(shared: &Shared, target: Option<&LogTarget>) -> io::Result<()> {
    let open = |target| {
        AccessLog::open(target, shared.access_log.load_full(), &shared.metrics.dropped_lines)
    };
    shared.access_log.store(target.map(open).transpose()?);
    Ok(())
}

/// Tells systemd, if it is listening. If it is not, there is nobody to tell of that either.
pub(super) fn notify(states: &[NotifyState<'_>]) {
    drop(sd_notify::notify(states));
}
