//! What the proxy does with a request on its way to the origin, and with the response.

use crate::support::stage::{CHUNKED, Stage};
use crate::support::{Message, Origin, Proxy, reply};

fn start(rest: &str) -> (Origin, Proxy) {
    let origin = Origin::start(|request| reply(200, &[], &request.body));
    let proxy = Proxy::start(&origin.policy(rest));
    (origin, proxy)
}

/// The request as the origin gets it.
fn forwarded(rest: &str, request: &str, fields: &[&str]) -> Message {
    let (origin, proxy) = start(rest);
    assert_eq!(proxy.ask(request, fields).status, 200);
    origin.requests().remove(0)
}

fn under_base_path(origin: &Origin) -> Proxy {
    Proxy::start(&format!("[site.main]\norigin = \"{}/docs/\"", origin.url()))
}

#[test]
fn the_origin_gets_the_clients_own_bytes() {
    let target = "//a/../%70%2F|é?b=%zz&&c";
    assert_eq!(forwarded("", &format!("GET {target}"), &[]).target, target);
}

#[test]
fn hop_by_hop_fields_go_both_ways() {
    let hops = ["Connection: x-hop", "X-Hop: 1", "Keep-Alive: 5", "Upgrade: h2c", "X-End: 1"];
    let origin =
        Origin::start(move |_| reply(200, &[&hops[..], &["Alt-Svc: h3=\":1\""]].concat(), ""));
    let proxy = Proxy::start(&origin.policy(""));
    let extra = ["TE: trailers", "Proxy-Connection: close", "Proxy-Authorization: Basic eA=="];
    let response = proxy.ask("GET /", &[&hops[..], &extra].concat());

    let names = |message: &Message| {
        let mut names: Vec<_> = message.fields.iter().map(|(name, _)| name.clone()).collect();
        names.sort();
        names.join(" ")
    };
    assert_eq!(names(&response), "content-length date x-end");
    assert_eq!(
        names(&origin.requests()[0]),
        "cdn-loop host x-end x-forwarded-for x-forwarded-host x-forwarded-proto"
    );
}

#[test]
fn connection_cannot_name_our_fields_away() {
    let origin = Origin::start(|_| reply(200, &["Connection: x-robots-tag"], ""));
    let proxy = Proxy::start(&origin.policy("noindex = true"));
    assert_eq!(proxy.ask("GET /", &["Connection: x-forwarded-for, host"]).tags(), ["noindex"]);
    assert_eq!(origin.requests()[0].field("x-forwarded-for"), Some("127.0.0.1"));
    assert_eq!(origin.requests()[0].field("host"), Some(&*origin.address.to_string()));
}

#[test]
fn forwarding_fields_count_only_from_a_trusted_proxy() {
    let claims = [
        "X-Forwarded-For: 192.0.2.1",
        "X-Forwarded-Proto: https",
        "X-Forwarded-Host: other.example",
        "Forwarded: for=192.0.2.1",
    ];
    let seen = |rest| {
        let request = forwarded(rest, "GET /", &claims);
        ["x-forwarded-for", "x-forwarded-proto", "x-forwarded-host", "forwarded"]
            .map(|name| request.field(name).unwrap_or_default().to_owned())
    };
    assert_eq!(seen(""), ["127.0.0.1", "http", "example.org", ""]);
    assert_eq!(
        seen("[server]\ntrusted_proxies = \"127.0.0.0/8\""),
        ["192.0.2.1, 127.0.0.1", "https", "other.example", "for=192.0.2.1"]
    );
}

/// CGI and WSGI give `X_Forwarded_For` the same variable as `X-Forwarded-For`.
#[test]
fn forwarding_fields_spelt_with_underscores_never_pass() {
    let claims = ["X_Forwarded_For: 192.0.2.1", "X-Forwarded_Host: a", "X_Real_IP: 192.0.2.1"];
    for rest in ["", "[server]\ntrusted_proxies = \"127.0.0.1\""] {
        let request = forwarded(rest, "GET /", &[&claims[..], &["My_Own: 1"]].concat());
        let passed: Vec<_> = request.fields.iter().filter(|(name, _)| name.contains('_')).collect();
        assert_eq!(passed, [&("my_own".into(), "1".into())]);
    }
}

#[test]
fn the_clients_host_goes_on_only_where_hosts_are_listed() {
    for (rest, is_preserved) in [
        ("", false),
        ("preserve_host = true", true),
        ("hosts = \"example.org\"", true),
        ("hosts = \"example.org\"\npreserve_host = false", false),
    ] {
        let request = forwarded(rest, "GET /", &[]);
        assert_eq!(request.field("host") == Some("example.org"), is_preserved, "{rest}");
    }
}

#[test]
fn a_full_url_picks_the_site_but_never_the_address() {
    let other = Origin::start(|_| reply(200, &[], ""));
    let request = forwarded("preserve_host = true", &format!("GET {}/a?b", other.url()), &[]);
    assert_eq!(request.target, "/a?b");
    assert_eq!(request.field("host"), Some(&*other.address.to_string()));
    assert!(other.requests().is_empty());
}

#[test]
fn some_requests_never_reach_the_origin() {
    let (origin, proxy) = start("hosts = \"example.org\"");
    for (head, status) in [
        ("GET / HTTP/1.1", 400),
        ("GET / HTTP/1.1\r\nHost: example.org\r\nHost: example.org", 400),
        ("GET / HTTP/1.1\r\nHost: example.org/a", 400),
        ("GET / HTTP/1.1\r\nHost: example.org:99999", 400),
        ("GET / HTTP/1.1\r\nHost:", 400),
        ("GET http://me@example.org/ HTTP/1.1\r\nHost: example.org", 400),
        ("GET example.org HTTP/1.1\r\nHost: example.org", 400),
        ("GET * HTTP/1.1\r\nHost: example.org", 400),
        ("GET / HTTP/1.1\r\nHost: other.example", 421),
        ("GET / HTTP/1.0", 421),
        ("CONNECT example.org:443 HTTP/1.1\r\nHost: example.org", 405),
        ("OPTIONS * HTTP/1.1\r\nHost: example.org", 200),
        ("OPTIONS / HTTP/1.1\r\nHost: example.org\r\nMax-Forwards: 0", 501),
    ] {
        let mut client = proxy.connect();
        client.send(format!("{head}\r\n\r\n")).unwrap();
        assert_eq!(client.message().unwrap().status, status, "{head}");
    }
    assert!(origin.requests().is_empty());
}

#[test]
fn no_request_climbs_out_of_the_base_path() {
    let origin = Origin::start(|request| reply(200, &[], &request.target));
    let proxy = under_base_path(&origin);
    for target in ["/", "/a/../b?c=/../..", "/a%2Fb", "/..a"] {
        assert_eq!(proxy.get(target).text(), format!("/docs{target}"));
    }
    for target in ["/..", "/%2e%2E/a", "/..%2fa", "/a//../..", "/..\\a", "/..;/a", "/a%2Fb/../.."] {
        assert_eq!(proxy.get(target).status, 400, "{target}");
    }
}

#[test]
fn a_location_at_the_origin_becomes_the_public_path() {
    let origin = Origin::start(|request| {
        let host = request.field("host").unwrap();
        reply(301, &[&format!("Location: http://{host}{}/", request.target)], "")
    });
    let proxy = under_base_path(&origin);
    assert_eq!(proxy.get("/a").field("location"), Some("/a/"));
    assert_eq!(proxy.get("//other.example").field("location"), Some("/other.example/"));
}

#[test]
fn a_loop_ends_in_508() {
    let (_origin, proxy) = start("");
    let outer = Proxy::start(&format!("[site.main]\norigin = \"http://{}\"", proxy.address()));
    assert_eq!(outer.get("/").status, 200, "one crawlgate may stand behind another");

    proxy.reload(&format!("[site.main]\norigin = \"http://{}\"", outer.address()));
    assert_eq!(outer.get("/").status, 508);
    outer.expect_message("508 Loop Detected");
}

#[test]
fn large_bodies_pass_unchanged_in_either_framing() {
    let (_origin, proxy) = start("");
    let body: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(3 << 20).collect();
    let chunked = [format!("{:x}\r\n", body.len()).as_bytes(), &body, b"\r\n0\r\n\r\n"].concat();
    let length = format!("Content-Length: {}", body.len());
    let mut client = proxy.connect();
    for (request, framing, sent) in [
        ("POST /", &*length, &body),
        ("PUT /", "Transfer-Encoding: chunked", &chunked),
        ("GET /", "Transfer-Encoding: chunked", &chunked),
    ] {
        client.request(request, &[framing]);
        client.send(sent).unwrap();
        assert!(client.message().unwrap().body == body, "{request} with {framing}");
    }
}

#[test]
fn one_origin_connection_carries_responses_of_every_shape() {
    let stage = Stage::new("");
    let (mut client, mut origin) = stage.warm();
    let part = reply(206, &["Content-Range: bytes 1-2/9"], "bc");
    for (request, response, status, length, body) in [
        ("HEAD /", &b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"[..], 200, Some("9"), ""),
        ("HEAD /", CHUNKED.as_bytes(), 200, None, ""),
        ("GET /", &part, 206, Some("2"), "bc"),
        ("GET /", &reply(304, &[], ""), 304, None, ""),
        ("GET /", b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204 None\r\n\r\n", 204, None, ""),
        ("GET /", format!("{CHUNKED}1\r\na\r\n0\r\nX-Sum: 1\r\n\r\n").as_bytes(), 200, None, "a"),
        ("GET /", &reply(404, &[], "gone"), 404, Some("4"), "gone"),
    ] {
        client.request(request, &["Range: bytes=1-2"]);
        assert_eq!(origin.head().unwrap().field("range"), Some("bytes=1-2"));
        origin.send(response).unwrap();
        let got = if request == "HEAD /" { client.head() } else { client.message() }.unwrap();
        assert_eq!((got.status, got.field("content-length"), got.text()), (status, length, body));
    }
}

#[test]
fn either_side_may_speak_http_1_0() {
    let stage = Stage::new("");
    let (mut client, mut origin) = stage.begin("GET /", &[]);
    origin.send("HTTP/1.0 200 OK\r\n\r\nold").unwrap();
    drop(origin);
    let response = client.message().unwrap();
    assert_eq!((response.field("transfer-encoding"), response.text()), (Some("chunked"), "old"));

    client.send("GET / HTTP/1.0\r\n\r\n").unwrap();
    let response = stage.accept().0.pass(format!("{CHUNKED}3\r\nnew\r\n0\r\n\r\n"), &mut client);
    assert_eq!((response.field("transfer-encoding"), response.text()), (None, "new"));
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let origin = Origin::start(|request| reply(200, &[], &request.target));
    let proxy = Proxy::start(&origin.policy(""));
    let mut client = proxy.connect();
    let requests = (0..300).map(|nth| format!("GET /{nth} HTTP/1.1\r\nHost: a\r\n\r\n"));
    client.send(requests.collect::<String>()).unwrap();
    (0..300).for_each(|nth| assert_eq!(client.message().unwrap().text(), format!("/{nth}")));
}

#[test]
fn a_space_before_an_origins_colon_is_dropped() {
    let proxy = Proxy::start(&Origin::start(|_| reply(200, &["X-Foo : b"], "")).policy(""));
    assert_eq!(proxy.get("/").field("x-foo"), Some("b"));
}

#[test]
fn an_origin_that_steps_up_to_its_own_https_is_a_502_with_the_fix() {
    let origin =
        Origin::start(|it| reply(301, &[&format!("Location: https://127.0.0.1{}", it.target)], ""));
    let proxy = Proxy::start(&origin.policy(""));
    assert_eq!(proxy.get("/a?b").status, 502);
    proxy.expect_message("start `origin` with `https://`");
}
