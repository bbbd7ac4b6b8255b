//! A scratch folder, and the commands run in it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub struct Folder(tempfile::TempDir);

/// How a command ended.
#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("crawlgate-").tempdir().unwrap())
    }

    /// A folder with `policy` as its `crawlgate.toml`.
    pub fn with_policy(policy: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write("crawlgate.toml", policy);
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file in one step, making the folders above it. It is dated a second back, so that
    /// the daemon does not wait for more.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let (path, draft) = (self.path().join(name), self.path().join(".draft"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&draft, content).unwrap();
        let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(1);
        std::fs::File::open(&draft).unwrap().set_modified(earlier).unwrap();
        std::fs::rename(draft, &path).unwrap();
        path
    }

    /// Makes a named pipe.
    pub fn pipe(&self, name: &str) -> PathBuf {
        let path = self.path().join(name);
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        path
    }

    /// The binary, ready to run here. `CRAWLGATE_BIN` names another build, such as the release one.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let binary = std::env::var_os("CRAWLGATE_BIN");
        let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_crawlgate").into()));
        for name in [
            "CRAWLGATE_CONFIG",
            "CRAWLGATE_LISTEN",
            "RUNTIME_DIRECTORY",
            "NOTIFY_SOCKET",
            "CLICOLOR_FORCE",
        ] {
            command.env_remove(name);
        }
        command.current_dir(self.path()).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(self.command(arguments), "")
    }
}

impl Run {
    /// Runs any program to its end, with `input` as its standard input.
    pub fn of(mut command: Command, input: impl AsRef<[u8]>) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
        std::thread::spawn(move || stdin.write_all(&input));
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let code = output.status.code().expect("the program exits, and is not killed");
        Self { code, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Standard output, as one JSON value.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
