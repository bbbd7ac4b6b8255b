//! How many of one connection's requests may hold a file or an origin connection at once.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;

use crate::fetch::descriptor;
use crate::server::accept::eviction::CROWDED;
use crate::server::accept::table::Table;

/// An origin connection holds about 40 KiB however little is read from it, and one client
/// connection is to hold no more than 2 MiB.
const MOST_FROM_ORIGINS: usize = 24;
/// With half of the descriptors in use, a connection gets what a browser takes over HTTP/1.1.
const FEW: usize = 6;

#[derive(Debug, Default)]
pub(in crate::server) struct Fetches {
    open: Cell<usize>,
    ended: Notify,
    /// Held by the one request of this connection that stands in a capped origin's queue.
    pub(in crate::server) turn: Mutex<()>,
}

impl Fetches {
    /// Takes a place if there is one now.
    pub(in crate::server) fn try_begin(&self, is_remote: bool) -> bool {
        let has_room = match self.open.get() {
            MOST_FROM_ORIGINS.. if is_remote => false,
            FEW.. => descriptor::left_below(4) > 0,
            1.. => descriptor::left_below(6) > 0,
            0 => descriptor::left_below(8) > 0,
        };
        self.open.update(|open| open + usize::from(has_room));
        has_room
    }

    /// Waits for a place, and takes it.
    pub(in crate::server) async fn begin(&self, is_remote: bool, table: &Table) {
        while !self.try_begin(is_remote) {
            if descriptor::left_below(CROWDED) < 0 {
                table.changed.notify_one();
            }
            // Descriptors that other connections give back wake nobody here.
            let look_again = Duration::from_millis(if self.open.get() == 0 { 20 } else { 1000 });
            drop(timeout(look_again, self.ended.notified()).await);
        }
    }

    pub(in crate::server) fn end(&self) {
        self.open.update(|open| open - 1);
        self.ended.notify_one();
    }

    pub(in crate::server) fn open(&self) -> usize {
        self.open.get()
    }
}
