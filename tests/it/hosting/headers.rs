//! `header` entries.

use super::*;
use crate::support::{Origin, reply};

#[test]
fn later_entries_win_on_every_status() {
    let origin = Origin::start(|_| {
        reply(200, &["Server: x", "Vary: Cookie", "Link: </a>; rel=next", "A: origin"], "")
    });
    let proxy = Proxy::start(&origin.policy(
        "gone = [{ paths = '/old' }]
        robots = [{}]
        header = [
            { set = { A = 'site', Vary = 'Origin', Link = ['</b>; rel=preload', '</c>; rel=preload'] }, remove = 'server' },
            { paths = '/b', set = { A = 'later' }, remove = 'B' },
        ]
        [[all_sites.header]]
        set = { A = 'shared', B = 'shared' }",
    ));
    let page = proxy.get("/");
    assert_eq!(
        (page.all("a"), page.field("b"), page.field("server")),
        (vec!["site"], Some("shared"), None)
    );
    assert_eq!((page.all("vary"), page.all("link").len()), (vec!["Cookie", "Origin"], 3));
    assert_eq!((proxy.get("/b").field("a"), proxy.get("/b").field("b")), (Some("later"), None));
    for own in ["/old", "/robots.txt"] {
        assert_eq!(proxy.get(own).field("a"), Some("site"));
    }
}

#[test]
fn a_lifetime_sticks_only_to_public_content() {
    let origin = Origin::start(|request| match request.target.as_str() {
        "/missing" => reply(404, &[], ""),
        "/moved" => reply(301, &["Location: /"], ""),
        "/private" => reply(200, &["Cache-Control: Private, max-age=1"], ""),
        "/cookie" => reply(200, &["Set-Cookie: a=b"], ""),
        "/same" => reply(304, &[], ""),
        _ => reply(200, &["Cache-Control: no-cache"], ""),
    });
    let proxy = Proxy::start(&origin.policy(
        "header = [{ set = { Cache-Control = 'max-age=99', CDN-Cache-Control = 'max-age=99' } }]",
    ));
    for (target, due) in [
        ("/", Some("max-age=99")),
        ("/same", Some("max-age=99")),
        ("/missing", None),
        ("/moved", None),
        ("/cookie", None),
        ("/private", Some("Private, max-age=1")),
    ] {
        let response = proxy.get(target);
        assert_eq!(response.field("cache-control"), due, "{target}");
        assert_eq!(
            response.field("cdn-cache-control"),
            due.filter(|it| *it == "max-age=99"),
            "{target}"
        );
    }
}

#[test]
fn types_see_the_type_that_is_set() {
    let rules = "tag = [{ types = 'pdf', directives = 'noindex' }]
        header = [
            { types = 'pdf', set = { Cache-Control = 'max-age=9' } },
            { paths = '/get/**', set = { Content-Type = 'application/pdf', Cache-Control = 'max-age=1' } },
            { types = 'pdf', set = { Cache-Control = 'max-age=2' } },
            { paths = '/packed.js', set = { Content-Encoding = 'gzip' } },
        ]";
    let proxy = serve(&["get/7", "packed.js", "packed.js.br"], rules);
    let file = proxy.get("/get/7");
    assert_eq!((file.tags(), file.field("cache-control")), (vec!["noindex"], Some("max-age=2")));
    // A 304 has no type, and the untyped entry's value would replace the stored one.
    let held = format!("If-None-Match: {}", file.field("etag").unwrap());
    let same = proxy.ask("GET /get/7", &[&held]);
    assert_eq!((same.status, same.field("cache-control")), (304, None));
    assert_eq!(proxy.get("/get/8").field("content-type"), Some("text/plain; charset=utf-8"));
    let packed = proxy.ask("GET /packed.js", &["Accept-Encoding: br, gzip"]);
    assert_eq!((packed.text(), packed.field("content-encoding")), ("packed.js", Some("gzip")));
}

#[test]
fn a_header_that_is_lifted_reaches_those_who_revalidate() {
    let proxy = serve(&["a.txt"], "header = [{ set = { A = '1' } }]");
    let held = format!("If-None-Match: {}", proxy.get("/a.txt").field("etag").unwrap());
    assert_eq!(proxy.ask("GET /a.txt", &[&held]).status, 304);
    assert_eq!(proxy.reload(&format!("{ROOT}header = [{{ set = {{ B = '1' }} }}]")).code, 0);
    assert_eq!(proxy.ask("GET /a.txt", &[&held]).status, 200);
}

#[test]
fn a_malformed_etag_matches_nothing() {
    let proxy = serve(&["a.txt"], "");
    for (field, status) in [("If-None-Match", 206), ("If-Match", 412), ("If-Range", 200)] {
        assert_eq!(
            proxy.ask("GET /a.txt", &[&format!("{field}: \" \""), "Range: bytes=0-1"]).status,
            status
        );
    }
}
