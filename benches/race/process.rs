//! Child processes, and what /proc says they cost.

use std::collections::HashMap;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

/// The longest that a server may take to start, or to finish its work.
const PATIENCE: Duration = Duration::from_secs(180);

/// Runs a command to its end. A failure quotes its stderr.
pub fn run(command: &mut Command) -> Result<Output> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}\n{}", output.status, excerpt(&output.stderr));
    Ok(output)
}

/// The start of a program's complaints, which can run to a line for each generated rule.
pub fn excerpt(output: &[u8]) -> String {
    String::from_utf8_lossy(output).lines().take(30).collect::<Vec<_>>().join("\n")
}

/// The value on the `name: value` line of a file under /proc.
pub fn proc_field(file: &str, name: &str) -> Result<String> {
    fs::read_to_string(format!("/proc/{file}"))?
        .lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim().to_owned())
        .with_context(|| format!("/proc/{file} has no {name}"))
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

/// A listening server and its folder. Dropping it kills the server, workers included.
pub struct Daemon {
    child: Child,
    pub port: u16,
    pub folder: TempDir,
}

impl Daemon {
    /// Runs `command` in `folder` and waits until it accepts connections on `port`.
    pub fn start(mut command: Command, folder: TempDir, port: u16) -> Result<Self> {
        let log_path = folder.path().join("output.log");
        let log = File::create(&log_path)?;
        let child = command
            .current_dir(&folder)
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0)
            .spawn()?;
        let mut daemon = Self { child, port, folder };
        let started = Instant::now();
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            if daemon.child.try_wait()?.is_some() || started.elapsed() > PATIENCE {
                bail!("{command:?} did not start:\n{}", excerpt(&fs::read(log_path)?));
            }
            sleep(Duration::from_millis(10));
        }
        Ok(daemon)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn hang_up(&self) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), Signal::HUP)?)
    }

    /// Resident memory in bytes, summed over its processes.
    pub fn resident(&self) -> Result<f64> {
        let mut total = 0.0;
        for pid in family(self.pid()) {
            let field = proc_field(&format!("{pid}/status"), "VmRSS")?;
            total += field.trim_end_matches(" kB").parse::<f64>()? * 1024.0;
        }
        Ok(total)
    }

    /// Starts counting the CPU time of all its threads and processes.
    pub fn cpu_clock(&self) -> CpuClock {
        CpuClock { pid: self.pid(), start: thread_times(self.pid()) }
    }

    /// Waits until it has all but stopped using the CPU.
    pub fn settle(&self) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            let clock = self.cpu_clock();
            sleep(Duration::from_millis(200));
            if clock.elapsed() < Duration::from_millis(4) {
                return Ok(());
            }
        }
        bail!("still busy {PATIENCE:?} after its last request")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Once the child is reaped, its number may be someone else's.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

/// User and system time by the scheduler's nanosecond counts: `stat` has only 10 ms ticks.
///
/// Threads are counted one by one, so that an idle one which exits takes nothing off the total.
pub struct CpuClock {
    pid: u32,
    start: HashMap<PathBuf, u64>,
}

impl CpuClock {
    pub fn elapsed(&self) -> Duration {
        let since_start = |(thread, now): (PathBuf, u64)| {
            now.saturating_sub(self.start.get(&thread).copied().unwrap_or(0))
        };
        Duration::from_nanos(thread_times(self.pid).into_iter().map(since_start).sum())
    }
}

fn thread_times(pid: u32) -> HashMap<PathBuf, u64> {
    family(pid)
        .into_iter()
        .flat_map(threads)
        .filter_map(|thread| {
            let stat = fs::read_to_string(thread.join("schedstat")).ok()?;
            Some((thread, stat.split(' ').next()?.parse().ok()?))
        })
        .collect()
}

/// A process and its descendants.
fn family(pid: u32) -> Vec<u32> {
    let mut members = vec![pid];
    for thread in threads(pid) {
        let children = fs::read_to_string(thread.join("children")).unwrap_or_default();
        members.extend(children.split_whitespace().flat_map(str::parse).flat_map(family));
    }
    members
}

fn threads(pid: u32) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(format!("/proc/{pid}/task"));
    entries.into_iter().flatten().flatten().map(|entry| entry.path())
}
