//! What an operator can see of a running daemon.

use std::path::Path;

use super::{Message, Proxy, Wire, eventually};

/// The line of `[server]` that [`Proxy::admin`] needs.
pub const ADMIN: &str = "listen_admin = \"127.0.0.1:0\"";

impl Proxy {
    #[track_caller]
    pub fn admin(&self, request: &str) -> Message {
        Wire::connect(self.announced("admin on http://")).ask(request, &[])
    }

    /// The value of a series such as `reloads_total{result="passed"}`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let prefix = format!("crawlgate_{series} ");
        let metrics = self.admin("GET /metrics");
        metrics.text().lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
    }

    #[track_caller]
    pub fn expect_message(&self, text: &str) {
        eventually(&format!("the daemon says {text:?}"), || self.stderr().contains(text));
    }

    /// Sends SIGTERM, and waits until the daemon accepts no more connections.
    #[track_caller]
    pub fn begin_to_stop(&self) {
        self.signal(rustix::process::Signal::TERM);
        eventually("the listener closes", || std::net::TcpStream::connect(self.address()).is_err());
    }

    /// Waits for the daemon to end by itself, and returns its exit code.
    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the daemon exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    #[cfg(target_os = "linux")]
    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().count()
    }

    /// Resident memory that no file backs.
    #[cfg(target_os = "linux")]
    pub fn memory_mib(&self) -> usize {
        self.memory_kib() / 1024
    }

    /// The same, once it has stopped growing.
    #[cfg(target_os = "linux")]
    pub fn settled_memory_kib(&self) -> usize {
        let mut last = 0;
        eventually("memory stops growing", || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            std::mem::replace(&mut last, self.memory_kib()) >= last
        });
        last
    }

    #[cfg(target_os = "linux")]
    pub fn memory_kib(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    }
}

/// The lines of an access log, once it has `count` of them.
#[track_caller]
pub fn logged(file: &Path, count: usize) -> Vec<serde_json::Value> {
    let read = || std::fs::read_to_string(file).unwrap_or_default();
    eventually("the log is written", || read().matches('\n').count() >= count);
    // The next line may be half written.
    read()
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
