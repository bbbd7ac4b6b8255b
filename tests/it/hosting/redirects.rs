//! `redirect` and `redirect_to`.

use super::*;
use crate::support::{Origin, reply};

#[test]
fn the_first_entry_wins_and_the_query_follows() {
    let origin = Origin::start(|_| reply(200, &[], "origin"));
    let proxy = Proxy::start(&origin.policy(
        "gone = [{ paths = '/blog/dead' }]
        redirect = [
            { from = '/blog/feed', to = 'https://feeds.example/a?b=1', status = 302 },
            { from = '/blog/{rest...}', to = '/news/{rest}#top', except = '/blog/kept/**' },
            { from = '/u/{name}', to = '/users?name={name}', status = 308 },
            { from = '/café', to = '/thé' },
        ]",
    ));
    expect(
        &proxy,
        &[
            ("/blog/feed/?c", "302 https://feeds.example/a?b=1"),
            ("/blog/a/b/?c=d", "301 /news/a/b/?c=d#top"),
            ("/blog", "301 /news/#top"),
            ("/blog/dead", "410 Gone"),
            ("/blog/kept/a", "200 origin"),
            ("/blogs", "200 origin"),
            ("/u/a&b=c", "308 /users?name=a%26b%3Dc"),
            ("/caf%c3%a9", "301 /th%C3%A9"),
        ],
    );
    assert_eq!(proxy.get("/blog/a").field("cache-control"), Some("max-age=3600"));
    assert_eq!(proxy.get("/blog/feed").field("cache-control"), None);
    assert_eq!(origin.requests().len(), 2);
}

#[test]
fn no_capture_steers_a_location_or_breaks_a_field() {
    let rules = "platform = 'cloudflare'
        redirect = [
            { from = '/a/{rest...}', to = '/{rest}' },
            { from = '/b/{one}/{two...}', to = '/{one}/{two}' },
            { from = '/c{rest...}', to = 'https://example.org/{rest}' },
        ]";
    let files = ["_redirects=/d* /:splat\n/e/:name /:name/x", "_headers=/*\n  X-Seen: :splat"];
    let proxy = serve(&files, rules);
    let base = url::Url::parse("https://example.org/").unwrap();
    let tricks = [
        "/evil.example",
        "//evil.example",
        "%2Fevil.example",
        "%2F%2Fevil.example",
        "%5Cevil.example",
        "\\evil.example",
        "%09/evil.example",
        "@evil.example",
        "a%0D%0AX-Set:%201",
        "%252F%252Fevil.example",
        "https://evil.example",
    ];
    let mut redirected = 0;
    for (start, trick) in ["/a/", "/b/x/", "/b/%2F/", "/b/%5C/", "/c", "/d", "/e/"]
        .iter()
        .flat_map(|start| tricks.map(|it| (start, it)))
    {
        let response = proxy.get(&format!("{start}{trick}"));
        assert_eq!(response.field("x-set"), None);
        let Some(location) = response.field("location") else { continue };
        assert_eq!(
            base.join(location).unwrap().origin(),
            base.origin(),
            "{start}{trick} gave {location}"
        );
        redirected += 1;
    }
    assert!(redirected > 60, "{redirected}");
}

#[test]
fn a_list_is_read_as_people_save_it() {
    let utf16 = |text: &str| {
        [0xFEFF]
            .into_iter()
            .chain(text.encode_utf16())
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    for list in [
        "# moved\n/a /b\n\n  /p?id=7   /c  302 # for now\n".into(),
        "FROM TO STATUS\n/a /b\n/p?id=7 /c 302".into(),
        "\u{feff}From,To,Status\r\n/a,/b,\r\n\"/p?id=7\",/c,302\r\n,,\r\n".into(),
        "Note;New URL;Old URL;Code\nx;/b;https://example.org/a;301\ny;/c;/p?id=7;302\n".into(),
        "Von,Nach\n/a,/b\n/p?id=7,/c,302\n".into(),
        "old-url,new-url,Hits,HTTP\n/a,/b,12,301.0\n/p?id=7,/c,7,302.0\n".into(),
        "Type;Statuscode;Von;Nach\npage;;/a;/b\npost;302;/p?id=7;/c\n".into(),
        utf16("/a\t/b\r\n/p?id=7\t/c\t302\r\n"),
    ] {
        let folder = site(&["index.html"]);
        folder.write("moved.csv", &list);
        let proxy =
            Proxy::start_in(folder, &format!("{ROOT}redirect = [{{ file = 'moved.csv' }}]"));
        expect(
            &proxy,
            &[("/a/?z", "301 /b?z"), ("/p?z&id=7", "302 /c"), ("/p?id=8", "404 Not Found")],
        );
    }
}

#[test]
fn a_whole_site_moves_except_its_challenges() {
    let proxy = Proxy::start("[site.old]\nredirect_to = 'http://example.org/'");
    let ask =
        |target: &str, host: &str| proxy.ask(&format!("GET {target}"), &[&format!("Host: {host}")]);
    for target in ["/", "/a%20b?c=d", "/robots.txt", "//evil.example"] {
        let response = ask(target, "www.example.org");
        assert_eq!(
            (response.status, response.field("location")),
            (301, Some(&*format!("http://example.org{target}")))
        );
    }
    assert_eq!(ask("/.well-known/acme-challenge/a", "www.example.org").status, 404);
    assert_eq!(ask("/a", "example.org").status, 421);
}

#[test]
fn a_bad_row_is_named_even_if_it_comes_first() {
    for (list, line, due) in [
        ("old-page new-page\n/a /b", 1, "old-page"),
        ("www.h.org/a,www.h.org/b\n/a,/b", 1, "www.h.org/a"),
        ("From,To\nwww.h.org/a,www.h.org/b\n/a,/b", 2, "www.h.org/a"),
        ("From,To,HTTP\n/a,/b,302\n/c,/d,3o2", 3, "`3o2` is no status"),
        ("/u/:id /users", 1, "write `/u/{id}`"),
        ("/a/* /b", 1, "write `/a/{rest...}`"),
        ("/my page,/new page", 1, "reads like a row of a table"),
    ] {
        let folder = site(&["index.html"]);
        folder.write("moved.csv", list);
        folder.write("crawlgate.toml", format!("{ROOT}redirect = [{{ file = 'moved.csv' }}]"));
        let run = folder.run(&["check"]);
        let is_named = run.stderr.contains(&format!("moved.csv:{line}:"));
        assert!(run.code != 0 && is_named && run.stderr.contains(due), "{run:?}");
    }
}
