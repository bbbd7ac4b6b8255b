//! Writes lines from a thread of its own, so that a full disk or a blocked pipe stalls no request.

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;

/// Lines that would take the backlog past this are dropped and counted.
const BACKLOG: usize = 4 << 20;
/// Lines gather for this long between writes, so that a busy log costs few system calls.
const GATHER: Duration = Duration::from_millis(10);
/// How long a stopping daemon waits for a reader that has stopped too.
const LAST_CALL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(in crate::server) struct LineWriter {
    queue: Arc<Queue>,
}

#[derive(Debug, Default)]
struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    dropped: Counter,
}

#[derive(Debug, Default)]
struct State {
    lines: Vec<u8>,
    /// The thread has lines in hand or is about to look for more, so it needs no waking.
    is_busy: bool,
    is_closed: bool,
    /// Why lines were last dropped, until someone asks.
    failure: Option<io::Error>,
}

impl LineWriter {
    pub(in crate::server) fn new(
        sink: impl Write + Send + 'static,
        dropped: Counter,
    ) -> io::Result<Self> {
        let queue = Arc::new(Queue { dropped, ..Queue::default() });
        let theirs = Arc::clone(&queue);
        std::thread::Builder::new().name("log".into()).spawn(move || theirs.drain_into(sink))?;
        Ok(Self { queue })
    }

    /// Queues whole lines.
    pub(in crate::server) fn write(&self, lines: &[u8]) {
        let mut state = self.queue.lock();
        if state.lines.len() + lines.len() > BACKLOG {
            self.queue.dropped.inc();
            state
                .failure
                .get_or_insert_with(|| io::Error::other("they come faster than they are taken"));
            return;
        }
        state.lines.extend_from_slice(lines);
        if !std::mem::replace(&mut state.is_busy, true) {
            self.queue.changed.notify_all();
        }
    }

    pub(in crate::server) fn take_failure(&self) -> Option<io::Error> {
        self.queue.lock().failure.take()
    }

    /// Waits, briefly, until all that is queued has been written.
    pub(in crate::server) fn flush(&self) {
        drop(
            self.queue
                .changed
                .wait_timeout_while(self.queue.lock(), LAST_CALL, |state| state.is_busy),
        );
    }
}

impl Drop for LineWriter {
    fn drop(&mut self) {
        self.queue.lock().is_closed = true;
        self.queue.changed.notify_all();
    }
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn drain_into(&self, mut sink: impl Write) {
        let mut batch = Vec::new();
        let mut is_mid_line = false;
        loop {
            let mut state = self.lock();
            while state.lines.is_empty() {
                state.is_busy = false;
                // A burst's buffers are not kept for ever.
                (batch, state.lines) = Default::default();
                self.changed.notify_all();
                if state.is_closed {
                    return;
                }
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
            std::mem::swap(&mut batch, &mut state.lines);
            drop(state);
            // A line that a full disk cut short is ended, so that it spoils no other.
            if is_mid_line {
                batch.insert(0, b'\n');
            }
            let (written, failure) = write_until_error(&mut sink, &batch);
            let lost = &batch[written.max(is_mid_line.into())..];
            self.dropped.inc_by(memchr::memchr_iter(b'\n', lost).count() as u64);
            failure.into_iter().for_each(|failure| self.lock().failure = Some(failure));
            is_mid_line = batch[..written].last().map_or(is_mid_line, |&byte| byte != b'\n');
            batch.clear();
            std::thread::sleep(GATHER);
        }
    }
}

/// Returns how many bytes were written, and what stopped the rest.
fn write_until_error(sink: &mut impl Write, bytes: &[u8]) -> (usize, Option<io::Error>) {
    let mut written = 0;
    while written < bytes.len() {
        match sink.write(&bytes[written..]) {
            Ok(0) => return (written, Some(io::ErrorKind::WriteZero.into())),
            Ok(count) => written += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return (written, Some(error)),
        }
    }
    (written, None)
}
