//! Full load on a server, and the CPU time that it spends on it.
//!
//! Counting starts only once the generator's connections are up and in use. In a round this
//! short, their TLS handshakes would otherwise be several percent of the cost.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::client::{Dialer, HEADERS, header_lines, in_parallel};
use crate::lab::{Core, Lab};
use crate::process::CpuClock;
use crate::server::Server;
use crate::setup::MIB;

/// Seconds that a generator may overrun before it is stopped.
const GRACE: u32 = 15;

/// For h2load, so that no server can pick a cheaper one.
pub const ONE_SUITE: [&str; 2] = ["--tls13-ciphers=TLS_AES_128_GCM_SHA256", "--groups=X25519"];

/// Keeps the numbers in one run's URLs apart from every other run's.
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    /// HTTP/1.1 on connections that stay open.
    Http1,
    /// Eight streams at a time on each connection.
    Http2,
    /// A full TLS handshake for each HTTP/1.1 request.
    Handshakes,
}

pub struct Rates {
    pub per_cpu_second: f64,
    pub per_second: f64,
}

/// Loads `server` for `seconds`. Any failed request makes the whole run an error.
pub fn run(lab: &Lab, server: &Server, protocol: Protocol, seconds: u32) -> Result<Rates> {
    let in_flight = if server.config.body.len() < MIB { 64 } else { 16 };
    match protocol {
        Protocol::Http1 => Generator::wrk(lab, server, in_flight, seconds)?.run(server),
        Protocol::Http2 => Generator::h2load(lab, server, in_flight, seconds)?.run(server),
        Protocol::Handshakes => handshakes(lab, server, seconds),
    }
}

/// wrk and h2load both resume their sessions when they reconnect, so neither can do this.
fn handshakes(lab: &Lab, server: &Server, seconds: u32) -> Result<Rates> {
    let dialer = Dialer::new(lab, server, "http/1.1")?;
    let urls = server.config.setup.urls();
    let meter = Meter::start(server);
    let end = Instant::now() + Duration::from_secs(seconds.into());
    let counts = in_parallel(0..16, |_| {
        let mut count = 0;
        for url in urls.iter().cycle().take_while(|_| Instant::now() < end) {
            dialer.connect()?.get_and_close(url)?;
            count += 1;
        }
        Ok(count)
    })?;
    meter.rates(counts.iter().sum())
}

struct Meter {
    cpu: CpuClock,
    wall: Instant,
}

impl Meter {
    fn start(server: &Server) -> Self {
        Self { cpu: server.daemon.cpu_clock(), wall: Instant::now() }
    }

    fn rates(self, responses: u64) -> Result<Rates> {
        let cpu = self.cpu.elapsed();
        ensure!(!cpu.is_zero(), "/proc shows no CPU time for the server");
        Ok(Rates {
            per_cpu_second: responses as f64 / cpu.as_secs_f64(),
            per_second: responses as f64 / self.wall.elapsed().as_secs_f64(),
        })
    }
}

struct Generator {
    command: Command,
    /// What it prints when the measurement starts.
    signal: &'static str,
    /// Responses in its total that came before the signal.
    lead_in: u64,
    /// Finds the number of responses and of errors in its output.
    totals: fn(&str) -> Option<(u64, u64)>,
}

impl Generator {
    fn wrk(lab: &Lab, server: &Server, connections: u64, seconds: u32) -> Result<Self> {
        let folder = server.daemon.folder.path();
        let urls = server.config.setup.urls();
        let lines: String = urls.iter().map(|url| format!("{} {}\n", url.host, url.path)).collect();
        fs::write(folder.join("urls.txt"), lines)?;
        fs::write(folder.join("wrk.lua"), include_str!("conf/wrk.lua"))?;
        fs::write(folder.join("openssl.cnf"), include_str!("conf/openssl.cnf"))?;

        let lead_in = 4 * connections;
        let serial = NEXT_SERIAL.fetch_add(u64::from(seconds) * 1_000_000, Ordering::Relaxed);
        let mut command = lab.bounded(Core::Load, seconds + GRACE, "wrk");
        command
            .env("OPENSSL_CONF", "openssl.cnf")
            .args(["-t1", &format!("-c{connections}"), &format!("-d{seconds}")])
            .args(["--timeout", "10", "-s", "wrk.lua", &server.base_url(), "--", "urls.txt"])
            // The script counts requests, which run one ahead of responses on each connection.
            .args([serial.to_string(), (lead_in + connections).to_string(), header_lines()]);
        Ok(Self {
            command,
            signal: "measuring",
            lead_in,
            totals: |output| {
                let count = |label| count(output, "totals:", label);
                Some((count("responses")?, count("errors")?))
            },
        })
    }

    fn h2load(lab: &Lab, server: &Server, streams: u64, seconds: u32) -> Result<Self> {
        let (base, urls) = (server.base_url(), server.config.setup.urls());
        let lines: String = urls.iter().map(|url| format!("{base}{}\n", url.path)).collect();
        fs::write(server.daemon.folder.path().join("urls.txt"), lines)?;

        let mut command = lab.bounded(Core::Load, seconds + GRACE, "h2load");
        command
            .args(["-i", "urls.txt"])
            .arg(format!("--connect-to=127.0.0.1:{}", server.daemon.port))
            .args([&format!("-c{}", streams / 8), "-m8"])
            .args(["--warm-up-time=100ms", &format!("--duration={seconds}")])
            .args(ONE_SUITE)
            .args(HEADERS.iter().flat_map(|header| ["-H", header]));
        Ok(Self {
            command,
            signal: "Main benchmark duration is started",
            lead_in: 0,
            totals: |output| {
                let requests = |label| count(output, "requests:", label);
                let redirects = count(output, "status codes:", "3xx")?;
                Some((requests("succeeded")?, requests("failed")? + redirects))
            },
        })
    }

    fn run(mut self, server: &Server) -> Result<Rates> {
        let folder = &server.daemon.folder;
        let mut child = self.command.current_dir(folder).stdout(Stdio::piped()).spawn()?;
        let stdout = child.stdout.take().context("the generator has no stdout")?;
        let mut output = String::new();
        let mut meter = None;
        for line in BufReader::new(stdout).lines().map_while(Result::ok) {
            if line.starts_with(self.signal) {
                meter = Some(Meter::start(server));
            }
            output.extend([&line, "\n"]);
        }
        let status = child.wait()?;
        ensure!(status.success(), "the generator failed ({status}):\n{output}");

        let (meter, (responses, errors)) = meter
            .zip((self.totals)(&output))
            .with_context(|| format!("the generator measured nothing:\n{output}"))?;
        ensure!(errors == 0 && responses > self.lead_in, "requests failed:\n{output}");
        meter.rates(responses - self.lead_in)
    }
}

/// The number before `label` on a line such as `requests: 9 total, 0 failed`.
pub fn count(output: &str, line_start: &str, label: &str) -> Option<u64> {
    let line = output.lines().find_map(|line| line.strip_prefix(line_start))?;
    line.split(',').find_map(|item| item.strip_suffix(label))?.trim().parse().ok()
}
