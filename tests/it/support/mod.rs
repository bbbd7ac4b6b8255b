//! What the tests share: a scratch folder, the daemon, a scripted origin and a plain client.

mod folder;
pub mod http2;
mod origin;
pub mod packed;
mod proxy;
pub mod restartable;
pub mod stage;
pub mod tls;
pub mod watch;
mod wire;

use std::time::{Duration, Instant};

pub use self::folder::{Folder, Run};
pub use self::origin::{Origin, reply};
pub use self::proxy::Proxy;
pub use self::wire::{Message, Wire};

/// Only a broken test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Waits as long as a change to a busy folder may take to show.
pub fn await_deploy() {
    std::thread::sleep(Duration::from_millis(11));
}

/// Waits for something that gives no sign when it happens.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
