//! What systemd is told.

use std::fmt::Write;
use std::sync::PoisonError;

use sd_notify::NotifyState;

use crate::server::Shared;

/// More would not fit the line that `systemctl status` shows.
const MOST_NAMES: usize = 3;

/// If systemd is not listening, there is nobody to tell of that either.
pub(in crate::server) fn notify(states: &[NotifyState<'_>]) {
    drop(sd_notify::notify(states));
}

/// Sends the status line: `doing`, or else what was said last, and the names that lack a
/// certificate.
pub(in crate::server) fn announce(shared: &Shared, doing: Option<(NotifyState<'_>, &str)>) {
    let mut last = shared.status.lock().unwrap_or_else(PoisonError::into_inner);
    let (state, doing) = doing.unzip();
    doing.into_iter().for_each(|doing| doing.clone_into(&mut last.doing));
    let (mut line, board) = (last.doing.clone(), shared.certificates.board.read());
    let mut problems = board.iter().filter_map(|(name, it)| Some((name, it, it.problem.as_ref()?)));
    for (name, standing, problem) in problems.by_ref().take(MOST_NAMES) {
        let new = if standing.certificate.is_some() { "new " } else { "" };
        let _ = write!(line, ". No {new}certificate for {name}: {problem}");
    }
    if let more @ 1.. = problems.count() {
        let _ = write!(line, ". {more} more are in the log");
    }
    if state.is_some() || line != last.line {
        notify(&state.into_iter().chain([NotifyState::Status(&line)]).collect::<Vec<_>>());
        last.line = line;
    }
}

#[derive(Debug, Default)]
pub(in crate::server) struct Status {
    doing: String,
    line: String,
}
