//! What the daemon and systemd say to each other, with the test or systemd's own tool as systemd.

use std::collections::HashMap;
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use rustix::process::Signal;

use crate::peers::Port;
use crate::support::{Folder, PATIENCE, Proxy, Wire, eventually};

/// A site that needs no origin, whose robots.txt bans `banned`.
fn policy(server: &str, banned: &str) -> String {
    format!(
        "[server]\n{server}\n[site.main]\nroot = \"{}/examples/site\"\n\
         [[site.main.robots]]\ndisallow = \"{banned}\"\n",
        env!("CARGO_MANIFEST_DIR")
    )
}

/// The next sd_notify message, as its variables.
fn notification(socket: &UnixDatagram) -> HashMap<String, String> {
    let mut buffer = [0; 1024];
    let length = socket.recv(&mut buffer).expect("a notification");
    let variables = str::from_utf8(&buffer[..length]).unwrap().lines();
    let variables = variables.map(|line| line.split_once('=').unwrap());
    variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

#[test]
fn the_notify_socket_hears_of_the_start_each_reload_and_the_stop() {
    let policy = |banned| policy("listen = \"127.0.0.1:0\"", banned);
    let folder = Folder::with_policy(policy("/first/"));
    let path = folder.path().join("notify.sock");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut serve = folder.command(&["serve"]);
    serve.env("NOTIFY_SOCKET", path).env("RUNTIME_DIRECTORY", folder.path());
    let mut proxy = Proxy::spawn(folder, serve);

    let revision = || {
        let checked = proxy.folder.run(&["check", "--json"]).json();
        checked["revision"].as_str().unwrap().to_owned()
    };
    let status_once_ready = || {
        let message = notification(&socket);
        assert_eq!(message["READY"], "1");
        message["STATUS"].clone()
    };
    let start_of_reload = || {
        let message = notification(&socket);
        assert_eq!(message["RELOADING"], "1");
        message["MONOTONIC_USEC"].parse::<u64>().unwrap()
    };
    // As ExecReload= runs it.
    let reload = || {
        let mut reload = proxy.folder.command(&["reload"]);
        reload.env("RUNTIME_DIRECTORY", proxy.folder.path()).output().unwrap().status.code()
    };

    let first = revision();
    assert_eq!(status_once_ready(), format!("serving revision {first}"));

    proxy.edit(&policy("/second/"));
    let second = revision();
    assert_ne!(second, first);
    assert_eq!(reload(), Some(0));
    let earlier = start_of_reload();
    let changes = "rules: 1 added, 1 removed; pages: 0 added, 0 removed";
    assert_eq!(status_once_ready(), format!("reloaded: serving revision {second} ({changes})"));

    proxy.edit("not a policy");
    assert_eq!(reload(), Some(1));
    assert!(start_of_reload() > earlier);
    assert_eq!(status_once_ready(), format!("reload refused: still serving revision {second}"));

    proxy.signal(Signal::TERM);
    assert_eq!(notification(&socket)["STOPPING"], "1");
    assert!(proxy.child.wait().unwrap().success());
}

/// `crawlgate serve` in `folder`, as the last arguments of a program that hands it sockets.
fn serve_through(program: &str, arguments: &[&str], folder: &Folder) -> Command {
    let serve = folder.command(&["serve", "--config", "crawlgate.toml"]);
    let mut command = Command::new(program);
    command.args(arguments).arg(serve.get_program()).args(serve.get_args());
    command.current_dir(folder.path()).env_remove("RUNTIME_DIRECTORY").env_remove("NOTIFY_SOCKET");
    command
}

#[test]
#[ignore = "needs systemd-socket-activate"]
fn passed_sockets_take_the_roles_that_the_policy_gives_their_ports() {
    let ports = [Port::reserve(), Port::reserve()];
    let [public, admin] = [ports[0].address, ports[1].address];
    let server = format!("listen = \"0.0.0.0:{}\"\nlisten_admin = \"{admin}\"", public.port());
    let folder = Folder::with_policy(policy(&server, "/search/"));
    let sockets = [admin, public].map(|address| format!("--listen={address}"));
    let activate = serve_through("systemd-socket-activate", &[&sockets[0], &sockets[1]], &folder);

    // The daemon is not started until a client comes.
    let first_client = std::thread::spawn(move || {
        eventually("the socket is open", || TcpStream::connect(public).is_ok());
        Wire::connect(public).ask("GET /robots.txt", &[])
    });
    let proxy = Proxy::spawn(folder, activate);

    assert!(first_client.join().unwrap().text().contains("Disallow: /search/"));
    assert_eq!(proxy.address(), public, "the passed socket stands in for 0.0.0.0");
    assert_eq!(Wire::connect(admin).ask("GET /healthz", &[]).status, 200);
    assert_eq!(proxy.get("/healthz").status, 404);
}

#[test]
fn a_restart_on_a_passed_socket_refuses_no_connection() {
    const RESTARTS: usize = 3;
    const MOST_REQUESTS: usize = 1_000_000;
    // Held here from first to last, as a socket unit holds it.
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    let start = |run: usize| {
        let folder = Folder::with_policy(policy("", &format!("/run-{run}/")));
        let script = r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" "$@" 3<&0 </dev/null"#;
        let mut command = serve_through("sh", &["-c", script], &folder);
        command.stdin(OwnedFd::from(socket.try_clone().unwrap()));
        Proxy::spawn(folder, command)
    };

    let (served, is_over) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let busy_client = std::thread::spawn({
        let (served, is_over) = (Arc::clone(&served), Arc::clone(&is_over));
        move || {
            while !is_over.load(SeqCst) && served.load(SeqCst) < MOST_REQUESTS {
                assert_eq!(Wire::connect(address).ask("GET /", &["Connection: close"]).status, 200);
                served.fetch_add(1, SeqCst);
            }
        }
    });

    let mut proxy = start(0);
    for run in 1..=RESTARTS {
        let enough = served.load(SeqCst) + 20;
        eventually("it is busy", || served.load(SeqCst) >= enough || busy_client.is_finished());
        proxy.signal(Signal::TERM);
        assert!(proxy.child.wait().unwrap().success());

        let mut in_the_gap = Wire::connect(address);
        in_the_gap.send("GET /robots.txt HTTP/1.1\r\nHost: example.org\r\n\r\n").unwrap();
        proxy = start(run);
        assert!(in_the_gap.message().unwrap().text().contains(&format!("/run-{run}/")));
    }
    is_over.store(true, SeqCst);
    busy_client.join().expect("every request is answered");
}
