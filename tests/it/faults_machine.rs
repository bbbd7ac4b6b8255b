//! The machine runs short of something, and the daemon goes on serving.

use crate::support::watch::ADMIN;
use crate::support::{Folder, Origin, Proxy, eventually, reply};

fn folder(server: &str) -> Folder {
    let rest = format!("noindex = true\n[server]\nlisten = \"127.0.0.1:0\"\n{ADMIN}\n{server}");
    Folder::with_policy(Origin::start(|_| reply(200, &[], "")).policy(&rest))
}

/// Asks for more than a pipe and the log's backlog can hold together.
fn serves_and_counts_dropped_lines(proxy: &Proxy) {
    let (mut client, agent) = (proxy.connect(), format!("User-Agent: {}", "a".repeat(50_000)));
    eventually("lines are dropped", || {
        (0..20).for_each(|_| assert_eq!(client.ask("GET /robots.txt", &[&agent]).status, 200));
        proxy.metric("access_log_dropped_total") > Some(0.0)
    });
    proxy.expect_message("error: the access log is losing lines: ");
}

/// The limit is lowered under the daemon, which then finds fewer descriptors than it counts on.
#[cfg(target_os = "linux")]
#[test]
fn running_out_of_descriptors_passes() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let proxy = Proxy::start_after(folder("workers = 1"), "true");
    let few = Rlimit { current: Some(48), maximum: Some(48) };
    prlimit(Some(Pid::from_child(&proxy.child)), Resource::Nofile, few).unwrap();
    let mut early = proxy.connect();
    let crowd: Vec<_> = (0..60).map(|_| proxy.connect()).collect();
    proxy.expect_message("cannot accept a connection");
    assert_eq!(early.ask("GET /robots.txt", &[]).status, 200);
    assert_eq!(early.ask("GET /", &[]).status, 502);
    proxy.signal(rustix::process::Signal::HUP);
    proxy.expect_message("reload refused");

    drop(crowd);
    eventually("the origin is reached", || proxy.get("/").status == 200);
    assert_eq!(proxy.folder.run(&["reload", "--socket", "control.sock"]).code, 0);
}

#[test]
fn a_full_disk_drops_lines_until_there_is_room_again() {
    let proxy = Proxy::start_after(folder("access_log = \"log\""), "ulimit -f 8");
    serves_and_counts_dropped_lines(&proxy);
    let log = proxy.folder.path().join("log");
    eventually("a whole line is logged", || {
        std::fs::write(&log, "").unwrap();
        proxy.get("/after");
        (0..10).any(|_| {
            proxy.get("/after");
            let text = std::fs::read_to_string(&log).unwrap();
            text.lines().any(|line| serde_json::from_str::<serde_json::Value>(line).is_ok())
        })
    });
}

#[test]
fn a_log_pipe_that_nobody_reads_holds_up_no_request_reload_or_exit() {
    let folder = folder("access_log = \"pipe\"");
    folder.pipe("pipe");
    let mut proxy = Proxy::start_after(folder, "true");
    serves_and_counts_dropped_lines(&proxy);
    assert_eq!(proxy.folder.run(&["reload", "--socket", "control.sock"]).code, 0);
    proxy.begin_to_stop();
    assert_eq!(proxy.exit_code(), Some(0));
}

#[test]
fn a_log_reader_that_has_gone_stops_nothing() {
    let folder = folder("access_log = \"stdout\"");
    let mut command = folder.command(&["serve"]);
    command.stdout(std::io::pipe().unwrap().1);
    serves_and_counts_dropped_lines(&Proxy::spawn(folder, command));
}
