//! `crawlgate diff`.

use crate::support::{Folder, Run};

fn diff(old: &str, new: &str, options: &[&str]) -> Run {
    let folder = Folder::new();
    for (name, policy) in [("old.toml", old), ("new.toml", new)] {
        folder.write(
            name,
            policy
                .replace("TAG", "[[site.a.tag]]\ndirectives = 'noindex'\n")
                .replace("ROBOTS", "[[site.a.robots]]\n"),
        );
    }
    folder.write("list.txt", "/gone");
    folder.write("urls.txt", "\u{feff}/v/1/asked\r\n/same\r\n");
    folder.run(&[&["diff", "old.toml", "new.toml"], options].concat())
}

#[test]
fn a_policy_reworded_is_no_difference() {
    let run = diff(
        "TAGpaths = ['/a/**', '/b/**']\nROBOTSdisallow = ['/x/', '/y/']",
        "ROBOTSdisallow = ['/y/', '/x/*']\nTAGname = 'n'\npaths = '/{a,b}/'",
        &[],
    );
    assert_eq!(run.code, 0, "{run:?}");
}

#[test]
fn every_kind_of_change_is_shown_by_a_url() {
    for (old, new, url, change) in [
        ("[site.a]", "[site.a]\nnoindex = true", "/", "allowed -> noindex"),
        (
            "TAGpaths = '/v/'",
            "TAGpaths = '/v/'\nexcept = '/v/stable/'",
            "/v/stable/example",
            "noindex -> allowed",
        ),
        ("TAGpaths = '/d/*.pdf'", "TAGpaths = '/d/**/*.pdf'", "/d/x/x.pdf", "none -> noindex"),
        ("TAGpaths = '/v[1-3]/'", "TAGpaths = '/v[1-4]/'", "/v4/", "allowed -> noindex"),
        (
            "TAGpaths = '/a/'",
            "TAGpaths = '/a/'\nignore_case = true",
            "/A/EXAMPLE",
            "allowed -> noindex",
        ),
        (
            "TAGtypes = 'pdf'",
            "TAGtypes = ['pdf', 'text/csv']",
            "/example.csv",
            "allowed -> noindex",
        ),
        (
            "TAGpaths = '*.pdf'",
            "TAGpaths = '*.pdf'\nexcept = '/press/'",
            "/press/example.pdf",
            "noindex -> allowed",
        ),
        (
            "TAGpaths = '/a/'",
            "TAGpaths = '/a/'\ntypes = 'html'",
            "/a/example.p",
            "noindex -> allowed",
        ),
        (
            "ROBOTSdisallow = '/*?'",
            "ROBOTSdisallow = '/*?'\nallow = '/blog/'",
            "/blog/",
            "-> allowed",
        ),
        (
            "TAGpaths = '/A/'",
            "TAGpaths = '/A/'\nignore_case = true",
            "/a/example",
            "allowed -> noindex",
        ),
        ("TAGquery = '*'", "TAGexcept_query = 'page'", "/example?page=1", "noindex -> allowed"),
        ("[site.a]", "TAGpaths_file = 'list.txt'", "/gone", "allowed -> noindex"),
        (
            "TAGpaths = '/a'",
            "TAGpaths = '/a'\ncrawlers = 'Bingbot'",
            "/a",
            "for Googlebot, other crawlers: noindex -> allowed",
        ),
        (
            "ROBOTS",
            "ROBOTSROBOTScrawlers = 'CCBot'\ndisallow = '/*.zip$'",
            "/example.zip",
            "for CCBot: allowed -> banned",
        ),
        (
            "ROBOTSROBOTScrawlers = 'CCBot'\ndisallow = '/'",
            "ROBOTSROBOTScrawlers = 'CCBot'\ndisallow = '/'\nenforce = true",
            "/",
            "403",
        ),
        ("ROBOTS", "ROBOTScrawl_delay = 5", "/robots.txt", "Crawl-delay: 5"),
        ("[site.a]", "[site.a]\norigin_tags = 'drop'", "/", "kept -> dropped"),
        (
            "[site.a]",
            "[[site.a.canonical]]\nfrom = '/{p}.md'\nto = 'https://e.example/{p}'",
            "/example.md",
            "none -> https://e.example/example",
        ),
        (
            "[site.a]\nhosts = ['a.example', 'b.example']",
            "[site.a]\nhosts = 'a.example'",
            "https://b.example/",
            "a -> no site (421)",
        ),
    ] {
        let run = diff(old, new, &[]);
        let shows =
            run.stdout.lines().any(|line| line.starts_with(url)) && run.stdout.contains(change);
        assert!(run.code == 1 && shows, "{new}: {}{}", run.stdout, run.stderr);
    }
}

#[test]
fn listed_urls_are_compared_too() {
    let report = diff("[site.a]", "TAGpaths = '/v/'", &["--urls", "urls.txt", "--json"]).json();
    let listed: Vec<_> =
        report["changes"].as_array().unwrap().iter().filter(|it| it["listed"] == true).collect();
    assert_eq!((listed.len(), &listed[0]["url"]), (1, &"/v/1/asked".into()));
}

#[test]
fn a_redirect_to_https_is_a_change() {
    let folder = Folder::with_policy("[site.main]\nredirect_https = true");
    folder.write("old.toml", "[site.main]");
    let run = folder.run(&["diff", "old.toml", "crawlgate.toml"]);
    assert!(
        run.code == 1 && run.stdout.contains("plain HTTP: served -> redirected to HTTPS"),
        "{run:?}"
    );
}
