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
            return;
        }
        state.lines.extend_from_slice(lines);
        if !std::mem::replace(&mut state.is_busy, true) {
            self.queue.changed.notify_all();
        }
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
                self.changed.notify_all();
                if state.is_closed {
                    return;
                }
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
            std::mem::swap(&mut batch, &mut state.lines);
            drop(state);
            // A line that a full disk cut short is ended, so that it spoils no other.
            is_mid_line = is_mid_line && sink.write_all(b"\n").is_err();
            let written = if is_mid_line { 0 } else { write_until_error(&mut sink, &batch) };
            is_mid_line |= batch[..written].last().is_some_and(|&byte| byte != b'\n');
            self.dropped.inc_by(memchr::memchr_iter(b'\n', &batch[written..]).count() as u64);
            batch.clear();
            std::thread::sleep(GATHER);
        }
    }
}

/// Returns how many bytes were written.
fn write_until_error(sink: &mut impl Write, bytes: &[u8]) -> usize {
    let mut written = 0;
    while written < bytes.len() {
        match sink.write(&bytes[written..]) {
            Ok(count @ 1..) => written += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => break,
        }
    }
    written
}
