//! Netlify's and Cloudflare's `_headers`.

use super::{Imported, assert_refused, import, import_with};

#[track_caller]
fn headers(file: impl AsRef<[u8]>) -> Imported {
    import(&[("_headers", file.as_ref())])
}

#[test]
fn splats_cross_slashes_and_placeholders_do_not() {
    let cases: [(&str, &[&str], &[&str]); 12] = [
        ("/*", &["/", "/a/b"], &[]),
        ("/", &["/"], &["/a"]),
        ("/docs/", &["/docs/"], &["/docs/a"]),
        ("/docs/*", &["/docs/", "/docs/a/b"], &["/docs-old", "/x/docs/a"]),
        ("/docs*", &["/docs", "/docs-old/a"], &["/doc"]),
        ("/*.pdf", &["/a.pdf", "/a/b.pdf"], &["/a.html"]),
        ("/a/*/edit", &["/a/x/edit", "/a/x/y/edit"], &["/a/edit", "/a/x/view"]),
        ("/a/v*.json", &["/a/v1.json", "/a/v1/x/y.json"], &["/a/x/v1.json"]),
        ("/movies/:title", &["/movies/up"], &["/movies/up/cast", "/movies"]),
        ("/:lang/print/*", &["/de/print/a/b"], &["/print/a", "/a/b/print/c"]),
        ("/:name.pdf", &["/a.pdf"], &["/a/b.pdf"]),
        ("/[id]/my {file}$", &["/%5Bid%5D/my%20%7Bfile%7D$"], &["/i/my%20file"]),
    ];
    for (route, inside, outside) in cases {
        let imported = headers(format!("{route}\n  X-Robots-Tag: noindex\n"));
        assert_eq!(imported.notes, "", "{route}");
        for (urls, tags) in [(inside, "noindex"), (outside, "")] {
            for url in urls {
                assert_eq!(imported.tags(url), tags, "{route} at {url}\n{}", imported.policy);
            }
        }
    }
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let plain = "# drafts\n/drafts/*\n  X-Robots-Tag: noindex\n  X-Robots-Tag: nofollow\n";
    let marked = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let utf_16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let loose = "\n /drafts/* \r\rx-robots-tag :NOINDEX ,\tNoFollow";
    for file in [marked.as_bytes(), &utf_16, loose.as_bytes()] {
        assert_eq!(headers(file).policy, headers(plain).policy);
    }
}

#[test]
fn a_detach_takes_back_only_what_came_before() {
    let imported = headers(
        "/*\n X-Robots-Tag: noindex\n/public/old/*\n X-Robots-Tag: noarchive\n\
         /public/*\n ! X-Robots-Tag\n X-Robots-Tag: nosnippet\n/*.pdf\n X-Robots-Tag: nofollow\n",
    );
    assert_eq!(imported.tags("/a"), "noindex");
    assert_eq!(imported.tags("/public/old/a"), "nosnippet");
    assert_eq!(imported.tags("/public/a.pdf"), "nofollow, nosnippet");
    imported.assert_noted("_headers:3", "takes it back everywhere");
    headers("/*\n ! X-Robots-Tag\n").assert_noted("_headers:1", "origin_tags");
}

#[test]
fn a_host_gets_a_site_with_the_shared_rules_too() {
    let file = "/drafts/*\n X-Robots-Tag: nofollow\n\
                https://:project.pages.dev/*\n X-Robots-Tag: noindex\n\
                https://:version.:project.pages.dev/*\n X-Robots-Tag: noindex\n\
                https://Open.pages.dev/drafts/*\n ! X-Robots-Tag\n\
                http://example.org/*\n X-Robots-Tag: noindex\n";
    let imported =
        import(&[("_headers", file.as_bytes()), ("robots.txt", b"User-agent: *\nDisallow: /s/")]);
    for (url, tags) in [
        ("https://www.example.org/", ""),
        ("https://example.org/drafts/a", "nofollow"),
        ("https://a.b.pages.dev/drafts/a", "noindex, nofollow"),
        ("https://open.pages.dev/", "noindex"),
        ("https://open.pages.dev/drafts/a", ""),
    ] {
        assert_eq!(imported.tags(url), tags, "{url}\n{}", imported.policy);
    }
    let verdict = imported.folder.run(&["explain", "--json", "https://a.pages.dev/s/"]).json();
    assert_eq!(verdict["crawlable"], false);
    imported.assert_noted("_headers:9", "only `https://`");
    assert_refused(
        "_headers",
        "https://pr-:id.example.org/*\n X-Robots-Tag: noindex",
        "has no equal",
    );
}

#[test]
fn directives_keep_their_crawlers_and_faulty_ones_are_listed() {
    let imported = headers(
        "X-Robots-Tag: none\n/a/*\n X-Frame-Options: DENY\n X-Robots-Tag: max-snippet: 20, noodp, nofolow\n \
         X-Robots-Tag: googlebot: noindex, index, max-snippet:lots\n X-Robot-Tag: noindex\n\
         a/*\n X-Robots-Tag: noindex\n/b?page=2\n X-Robots-Tag: noindex\n",
    );
    assert_eq!(
        imported.tags("/a/x"),
        "noindex, nofolow, noodp | max-snippet:20 | googlebot: noindex"
    );
    for (line, words) in [
        (1, "no path comes before it"),
        (2, "`index` is left out"),
        (4, "did you mean `nofollow`?"),
        (5, "no usable value"),
        (6, "`X-Robots-Tag` was probably meant"),
        (7, "write `/a/*`"),
        (9, "`query`"),
    ] {
        imported.assert_noted(&format!("_headers:{line}"), words);
    }
}

#[test]
fn what_the_checks_refuse_keeps_its_present_meaning() {
    let imported = import_with(
        &["--platform", "cloudflare"],
        &[
            ("robots.txt", b"User-agent: *\nDisallow: /private/\n"),
            (
                "_headers",
                b"/private/*\n X-Robots-Tag: noindex\n/private/open\n X-Robots-Tag: index\n",
            ),
        ],
    );
    assert!(
        imported.policy.contains("and then this key.\neven_if_blocked = true"),
        "{}",
        imported.policy
    );
    assert_eq!(imported.tags("/private/open"), "noindex");
    imported.assert_noted("_headers:1", "never read it");
    imported.assert_noted("_headers:3", "`except`");
}

#[test]
fn a_line_that_the_hosts_skip_does_not_end_its_block() {
    for line in ["X-Frame-Options DENY", "script-src 'self' https://cdn.example;", "Link:"] {
        let imported = headers(format!("/a/*\n  {line}\n  X-Robots-Tag: noindex\n"));
        assert_eq!(imported.tags("/a/b"), "noindex");
        imported.assert_noted("_headers:2", line);
    }
}

#[test]
fn where_the_hosts_differ_one_must_be_named() {
    let nested = "/docs/*\n  X-Robots-Tag: noindex\n/docs/latest/*\n  X-Robots-Tag: all\n";
    let wrapped = "/docs/*\n  Content-Security-Policy: img-src\n    https://cdn.example\n  X-Robots-Tag: noindex\n";
    for (file, netlify, cloudflare) in [(nested, "all", "noindex"), (wrapped, "noindex", "")] {
        assert_refused("_headers", file, "`--platform netlify`");
        for (platform, tags) in [("netlify", netlify), ("cloudflare", cloudflare)] {
            let imported = import_with(&["--platform", platform], &[("_headers", file.as_bytes())]);
            assert_eq!(imported.tags("https://example.org/docs/latest/a"), tags, "{platform}");
        }
    }
}

#[test]
fn a_repeated_header_is_replaced_on_netlify_and_joined_on_cloudflare() {
    let file = b"/a/*\n X-A: 1\n Content-Length: 5\n/*\n X-A: 2\n/*.js\n X-A: 3\n/*.css\n X-A: 4\n";
    let netlify = import_with(&["--platform", "netlify"], &[("_headers", file)]);
    assert_eq!(["/a/x", "/b.js"].map(|url| netlify.header(url, "x-a")), ["2", "3"]);
    let either = headers(file);
    assert_eq!(["/a/x", "/b.js"].map(|url| either.header(url, "x-a")), ["1, 2", "2, 3"]);
    either.assert_noted("_headers:1", "read as Cloudflare's");
    either.assert_noted("_headers:3", "frames the body");
    either.assert_noted("_headers:6", "joins this `X-A` to that of _headers:1");
    assert!(!either.notes.contains("that of _headers:6"), "{}", either.notes);
}

#[test]
fn a_hosts_headers_keep_their_place_among_the_others() {
    let imported = headers("https://a.example/*\n X-A: 1\n/open/*\n ! X-A\n/*\n X-B: 2\n");
    for (url, a) in [("a.example/", "1"), ("a.example/open/x", ""), ("b.example/", "")] {
        let found = ["x-a", "x-b"].map(|name| imported.header(&format!("https://{url}"), name));
        assert_eq!(found, [a, "2"], "{url}");
    }
}

#[test]
fn a_capture_in_a_value_is_a_loss() {
    for route in ["/films/:name", "https://:name.example.org/*"] {
        assert_refused("_headers", &format!("{route}\n X-Name: :name"), "_headers:2: an entry");
    }
}
