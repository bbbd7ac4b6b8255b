//! Reloads and origin restarts under load.
//!
//! `CRAWLGATE_SOAK=1000000` sets the soak's number of requests. It reloads, and restarts its origin,
//! once for every thousand.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::support::restartable::{Port, Running};
use crate::support::watch::ADMIN;
use crate::support::{Message, Proxy};

const CLIENTS: usize = 4;

/// Two policies that load and one that does not. Each is a base path on the origin and a header.
const POLICIES: [(&str, &str); 3] = [("/a", "noindex"), ("/b", "nofollow"), ("/c", "misspelt")];

struct Load {
    proxy: Proxy,
    port: Port,
    sent: AtomicUsize,
    failed: AtomicUsize,
    /// Counts the origin's stops and starts, so it is odd while the origin may be down.
    outages: AtomicUsize,
}

fn policy(port: &Port, round: usize) -> String {
    let ((base, directive), address) = (POLICIES[round % 3], port.address);
    format!(
        "[server]\nworkers = 2\naccess_log = \"/dev/null\"\n{ADMIN}\n\
         [site.main]\norigin = \"http://{address}{base}\"\n\
         [[site.main.tag]]\ndirectives = \"{directive}\""
    )
}

impl Load {
    fn start() -> (Self, Running) {
        let port = Port::new();
        let (proxy, running) = (Proxy::start(&policy(&port, 0)), port.start());
        (Self { proxy, port, sent: 0.into(), failed: 0.into(), outages: 0.into() }, running)
    }

    /// Reloads `rounds` times, each after `requests` more, and calls `also` after each reload.
    fn run(&self, rounds: usize, requests: usize, mut also: impl FnMut() + Send) {
        let (is_done, start) = (AtomicBool::new(false), self.sent.load(SeqCst));
        std::thread::scope(|scope| {
            let clients = [(); CLIENTS].map(|()| scope.spawn(|| self.ask_until(&is_done)));
            let operator = scope.spawn(move || {
                for round in 1..=rounds {
                    while self.sent.load(SeqCst) < start + round * requests {
                        assert!(clients.iter().all(|client| !client.is_finished()));
                        std::thread::sleep(Duration::from_millis(1));
                    }
                    let run = self.proxy.reload(&policy(&self.port, round));
                    assert_eq!(run.code, i32::from(round % 3 == 2), "{run:?}");
                    also();
                }
            });
            let outcome = operator.join();
            is_done.store(true, SeqCst);
            outcome.unwrap();
        });
    }

    /// All on one connection, which must never close.
    fn ask_until(&self, is_done: &AtomicBool) {
        let mut client = self.proxy.connect();
        while !is_done.load(SeqCst) {
            let target = format!("/{}", self.sent.fetch_add(1, SeqCst));
            let outages = self.outages.load(SeqCst);
            let response = client.ask(&format!("GET {target}"), &[]);
            let was_down = outages % 2 == 1 || outages != self.outages.load(SeqCst);
            if was_down && response.status == 502 && response.tags().len() == 1 {
                self.failed.fetch_add(1, SeqCst);
            } else {
                assert!(is_from_one_policy(&response, &target), "{target}: {response:?}");
            }
        }
    }
}

fn is_from_one_policy(response: &Message, target: &str) -> bool {
    POLICIES[..2].iter().any(|(base, directive)| {
        response.text().strip_prefix(base) == Some(target) && response.tags() == [*directive]
    })
}

#[test]
fn three_hundred_reloads_fail_no_request_and_mix_no_policies() {
    let (load, _origin) = Load::start();
    load.run(300, 10, || {});
    assert_eq!(load.proxy.metric(r#"reloads_total{result="passed"}"#), Some(200.0));
}

#[cfg(target_os = "linux")]
#[test]
fn memory_and_descriptors_stay_flat_through_reloads_and_origin_restarts() {
    let requests = std::env::var("CRAWLGATE_SOAK").map_or(40_000, |size| size.parse().unwrap());
    let (load, origin) = Load::start();
    let (idle, mut origin) = (load.proxy.descriptors(), Some(origin));
    let mut restart = || {
        load.outages.fetch_add(1, SeqCst);
        drop(origin.take());
        origin = Some(load.port.start());
        load.outages.fetch_add(1, SeqCst);
    };
    let rounds: usize = requests / 1000;
    load.run(rounds.div_ceil(10), 1000, &mut restart);
    // Long enough for the daemon to give back what it has freed.
    std::thread::sleep(Duration::from_secs(3));
    let warm = load.proxy.memory_kib();
    load.run(rounds, 1000, &mut restart);
    drop(origin);

    crate::support::eventually("descriptors are flat", || load.proxy.descriptors() <= idle);
    // A leak of 100 bytes a request would be twice this.
    let bound = warm + requests * 50 / 1024;
    crate::support::eventually("memory is flat", || load.proxy.memory_kib() <= bound);
    let (sent, failed, last) = (load.sent, load.failed, load.proxy.memory_kib());
    println!(
        "{sent:?} requests, {failed:?} 502s in restarts, {warm} KiB warm, {last} KiB at the end"
    );
}
