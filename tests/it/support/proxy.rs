//! The daemon, as a child process on a port of its own.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};

use super::{Folder, Message, Run, Wire, eventually};

pub struct Proxy {
    pub folder: Folder,
    pub child: Child,
    stderr: Arc<Mutex<String>>,
}

impl Proxy {
    pub fn start(policy: &str) -> Self {
        Self::start_in(Folder::new(), policy)
    }

    /// Starts in a folder that already holds the files that `policy` names.
    pub fn start_in(folder: Folder, policy: &str) -> Self {
        folder.write("crawlgate.toml", on_a_free_port(policy));
        let command = folder.command(&["serve", "--socket", "control.sock"]);
        Self::spawn(folder, command)
    }

    /// Serves the policy that `folder` holds, from a shell that first runs `script`.
    pub fn start_after(folder: Folder, script: &str) -> Self {
        let daemon = folder.command(&[]);
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("{script}; exec \"$0\" serve --socket control.sock"));
        shell.arg(daemon.get_program()).current_dir(folder.path());
        for (removed, _) in daemon.get_envs() {
            shell.env_remove(removed);
        }
        Self::spawn(folder, shell)
    }

    /// Runs any command that becomes the daemon, and waits until it serves.
    pub fn spawn(folder: Folder, mut command: Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let stderr = Arc::<Mutex<String>>::default();
        let (pipe, collected) = (BufReader::new(child.stderr.take().unwrap()), Arc::clone(&stderr));
        let reader = std::thread::spawn(move || {
            pipe.lines()
                .map_while(Result::ok)
                .for_each(|line| *collected.lock().unwrap() += &(line + "\n"));
        });
        let proxy = Self { folder, child, stderr };
        let is_serving = || proxy.stderr().contains("serving revision");
        eventually("the daemon starts", || is_serving() || reader.is_finished());
        assert!(is_serving(), "the daemon did not start:\n{}", proxy.stderr());
        proxy
    }

    /// Kills the daemon, and starts another on its files once `meanwhile` has seen to them.
    pub fn restart(mut self, meanwhile: impl FnOnce(&Folder)) -> Self {
        let folder = std::mem::replace(&mut self.folder, Folder::new());
        drop(self);
        meanwhile(&folder);
        Self::start_after(folder, ":")
    }

    /// All that the daemon has said so far.
    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    /// The address announced after `prefix`, such as `listening on https://` or `admin on http://`.
    pub fn announced(&self, prefix: &str) -> SocketAddr {
        self.stderr().lines().find_map(|line| line.strip_prefix(prefix)?.parse().ok()).unwrap()
    }

    /// The plain HTTP listener.
    pub fn address(&self) -> SocketAddr {
        self.announced("listening on http://")
    }

    pub fn connect(&self) -> Wire {
        Wire::connect(self.address())
    }

    /// See [`Wire::ask`].
    #[track_caller]
    pub fn ask(&self, request: &str, fields: &[&str]) -> Message {
        self.connect().ask(request, fields)
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Message {
        self.ask(&format!("GET {target}"), &[])
    }

    /// Replaces the policy file, without reloading.
    pub fn edit(&self, policy: &str) {
        self.folder.write("crawlgate.toml", on_a_free_port(policy));
    }

    /// Replaces the policy file and runs `crawlgate reload`.
    pub fn reload(&self, policy: &str) -> Run {
        self.edit(policy);
        self.folder.run(&["reload", "--socket", "control.sock"])
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
        if std::thread::panicking() {
            eprintln!("the daemon said:\n{}", self.stderr());
        } else {
            assert!(!self.stderr().contains("panicked"), "{}", self.stderr());
        }
    }
}

/// Adds `listen` on port 0, unless the policy has one.
fn on_a_free_port(policy: &str) -> String {
    const LISTEN: &str = "listen = \"127.0.0.1:0\"";
    if policy.contains("listen =") {
        policy.to_owned()
    } else if policy.contains("[server]") {
        policy.replacen("[server]", &format!("[server]\n{LISTEN}"), 1)
    } else {
        format!("{policy}\n[server]\n{LISTEN}\n")
    }
}
