//! HTTP/2 from clients, which becomes HTTP/1.1 to the origin.

use h2::Reason;

use crate::support::http2::Http2;
use crate::support::stage::{CHUNKED, ENDLESS, Stage, short};
use crate::support::tls::Authority;
use crate::support::{Message, Origin, Proxy, eventually, reply};

fn start(rest: &str) -> (Stage, Http2) {
    let authority = Authority::new();
    let stage = Stage::with(|origin| authority.proxy(&origin.policy(rest)));
    let client = Http2::connect(&stage.proxy, &authority);
    (stage, client)
}

/// A request through a new origin connection, which closes after `response`.
fn relay(
    (stage, client): &(Stage, Http2),
    request: &str,
    response: impl AsRef<[u8]>,
) -> Result<Message, h2::Error> {
    let (pending, _) = client.begin(request, &[])?;
    stage.accept().0.send(response).unwrap();
    client.finish(pending)
}

#[test]
fn split_cookies_and_the_authority_become_http_1_1() {
    let (stage, client) = start("hosts = \"example.org\"\nnoindex = true");
    let (pending, _) = client.begin("GET /a?b", &["cookie: a=1", "cookie: b=2"]).unwrap();
    let (mut origin, request) = stage.accept();
    assert_eq!((&*request.target, request.field("host")), ("/a?b", Some("example.org")));
    assert_eq!(request.field("cookie"), Some("a=1; b=2"));

    origin.send(format!("{CHUNKED}2\r\nok\r\n0\r\n\r\n")).unwrap();
    let response = client.finish(pending).unwrap();
    assert_eq!((response.text(), response.tags()), ("ok", vec!["noindex"]));
}

#[test]
fn head_has_a_length_and_no_body_on_our_own_responses() {
    let (authority, site) =
        (Authority::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/examples/site"));
    let proxy = authority.proxy(&format!("[site.main]\nroot = {site:?}\nnoindex = true"));
    let client = Http2::connect(&proxy, &authority);
    for (path, fields, status) in [
        ("/robots.txt", &[][..], 200),
        ("/report.pdf", &[], 200),
        ("/missing", &[], 404),
        ("/", &["if-match: \"other\""], 412),
        ("/", &["host: other.example"], 400),
    ] {
        let [get, head] = ["GET", "HEAD"].map(|it| client.ask(&format!("{it} {path}"), fields));
        assert_eq!((head.status, head.text()), (status, ""));
        assert_eq!(head.field("content-length"), Some(&*get.body.len().to_string()));
    }
}

/// HTTP/2 clients refuse what HTTP/1.1 ones put up with (RFC 9113 8.1.1).
#[test]
fn an_origins_sloppy_length_is_put_right() {
    let both = start("");
    for (request, status, rest, lengths) in [
        ("GET /", 200, "Content-Length: 2\r\nContent-Length: 2\r\n\r\nok", &["2"][..]),
        ("GET /", 200, "Content-Length: 2, 2\r\n\r\nok", &["2"]),
        ("GET /", 200, "Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", &[]),
        ("GET /", 204, "Content-Length: 9\r\n\r\n", &[]),
        ("HEAD /", 200, "Content-Length: many\r\n\r\n", &[]),
        ("HEAD /", 200, "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", &[]),
    ] {
        let response = format!("HTTP/1.1 {status} X\r\nConnection: close\r\n{rest}");
        let got = relay(&both, request, response).unwrap_or_else(|error| panic!("{rest}: {error}"));
        assert_eq!((got.status, &got.all("content-length")[..]), (status, lengths), "{rest}");
    }
}

#[test]
fn a_cut_body_resets_its_stream_and_no_other() {
    let both = start("");
    for response in [format!("{CHUNKED}4\r\nhalf\r\n"), format!("{ENDLESS}half")] {
        assert_eq!(
            relay(&both, "GET /", response).unwrap_err().reason(),
            Some(Reason::INTERNAL_ERROR)
        );
    }
    assert_eq!(relay(&both, "GET /", reply(200, &[], "whole")).unwrap().text(), "whole");
}

#[test]
fn an_upload_that_is_reset_never_looks_whole_to_the_origin() {
    let (stage, client) = start("");
    for reason in [Reason::NO_ERROR, Reason::CANCEL] {
        let (_pending, mut upload) = client.begin("POST /", &[]).unwrap();
        upload.send_data("half".into(), false).unwrap();
        let (mut origin, _) = stage.accept();
        origin.expect("half\r\n");
        upload.send_reset(reason);
        assert_eq!(origin.expect_end(), "");
    }
}

#[test]
fn a_clients_sloppy_length_never_reaches_the_origin() {
    let (stage, client) = start("");
    for (request, lengths, body) in
        [("POST /", ["2", "9"], "ab"), ("POST /", ["2", "2"], "ab"), ("GET /", ["0", "9"], "")]
    {
        let fields = lengths.map(|length| format!("content-length: {length}"));
        let (pending, mut upload) = client.begin(request, &[&fields[0], &fields[1]]).unwrap();
        drop(upload.send_data(body.into(), true));
        if lengths[0] != lengths[1] {
            assert!(client.finish(pending).unwrap_err().is_reset());
            continue;
        }
        let (mut origin, head) = stage.accept();
        assert_eq!(origin.body(&head).unwrap(), body.as_bytes());
        assert_eq!(head.all("content-length").len() + head.all("transfer-encoding").len(), 1);
    }
}

fn echo() -> (Proxy, Authority) {
    let (origin, authority) = (Origin::start(|it| reply(200, &[], &it.body)), Authority::new());
    (authority.proxy(&origin.policy("")), authority)
}

#[test]
fn streams_beyond_the_limit_wait_and_each_gets_its_own_body() {
    let (proxy, authority) = echo();
    let client = Http2::connect(&proxy, &authority);
    // By now the client has learnt the limit.
    assert_eq!(client.ask("GET /", &[]).status, 200);
    let body = |nth: usize| nth.to_string().repeat(if nth == 0 { 2 << 20 } else { 100 });
    let streams = (0..150).map(|nth| {
        let (pending, mut upload) = client.begin("POST /", &[]).unwrap();
        upload.send_data(body(nth).into(), true).unwrap();
        pending
    });
    for (nth, pending) in streams.collect::<Vec<_>>().into_iter().enumerate() {
        assert!(client.finish(pending).unwrap().text() == body(nth), "stream {nth}");
    }
}

#[test]
fn a_head_may_be_as_large_as_on_http_1_1() {
    let (proxy, authority) = echo();
    let client = Http2::connect(&proxy, &authority);
    let status =
        |kib: usize| client.ask("GET /", &[&format!("a: {}", "a".repeat(kib << 10))]).status;
    assert_eq!([status(63), status(64)], [200, 431]);
}

#[cfg(target_os = "linux")]
#[test]
fn streams_that_are_reset_fast_leave_nothing_behind() {
    let (stage, client) = start("noindex = true");
    assert_eq!(client.ask("GET /robots.txt", &[]).status, 200);
    let (descriptors, memory) = (stage.proxy.descriptors(), stage.proxy.memory_mib());
    for _ in 0..50 {
        let (_pending, mut stream) = client.begin("GET /", &[]).unwrap();
        let (mut origin, _) = stage.accept();
        stream.send_reset(Reason::CANCEL);
        origin.expect_end();
    }
    let streams = (0..2000).map_while(|_| client.begin("GET /", &[]).ok());
    streams.for_each(|(_, mut stream)| stream.send_reset(Reason::CANCEL));

    assert_eq!(stage.proxy.get("/robots.txt").status, 200);
    eventually("the origin connections close", || stage.proxy.descriptors() <= descriptors);
    assert!(stage.proxy.memory_mib() < memory + 32);
}

#[test]
fn a_stream_that_is_not_read_frees_its_origin_and_spares_the_connection() {
    let both @ (stage, client) = &start(&short("client_stall"));
    let (pending, _) = client.begin("GET /", &[]).unwrap();
    let (mut origin, _) = stage.accept();
    origin.send(ENDLESS).unwrap();
    assert!(origin.flood() < 100);
    assert!(client.finish(pending).unwrap_err().is_reset());
    assert_eq!(relay(both, "GET /", reply(200, &[], "next")).unwrap().text(), "next");
}

#[cfg(target_os = "linux")]
#[test]
fn a_hundred_unread_files_hold_up_no_other() {
    let (authority, site) = (Authority::new(), crate::support::Folder::new());
    site.write("large", vec![7; 1 << 20]);
    let proxy =
        authority.proxy(&format!("[server]\nmemory = '0'\n[site.main]\nroot = {:?}", site.path()));
    let client = Http2::connect(&proxy, &authority);
    assert_eq!(client.ask("GET /large", &[]).body.len(), 1 << 20);
    let descriptors = proxy.descriptors();
    let mut unread: Vec<_> = (0..100).map(|_| client.begin("GET /large", &[]).unwrap().0).collect();
    eventually("every file is open", || proxy.descriptors() >= descriptors + 100);
    assert!(client.finish(unread.remove(99)).unwrap().body == vec![7; 1 << 20]);
}

#[test]
fn an_idle_connection_is_closed() {
    let (_stage, client) = start(&format!("noindex = true\n{}", short("client_idle")));
    assert_eq!(client.ask("GET /robots.txt", &[]).status, 200);
    eventually("the connection closes", || client.is_closed());
}

#[test]
fn a_drain_finishes_open_streams() {
    let (mut stage, client) = start("[server.timeouts]\nshutdown = \"1h\"");
    let (pending, _) = client.begin("GET /", &[]).unwrap();
    let (mut origin, _) = stage.accept();
    stage.proxy.begin_to_stop();
    origin.send(reply(200, &[], "last")).unwrap();
    assert_eq!(client.finish(pending).unwrap().text(), "last");
    assert_eq!(stage.proxy.exit_code(), Some(0));
}
