//! X-Robots-Tag through the daemon. Each test is a mistake that people make with other servers.

use super::obliging_origin;
use crate::support::Proxy;

const NONE: [&str; 0] = [];

fn proxy(rules: &str) -> Proxy {
    Proxy::start(&obliging_origin().policy(rules))
}

#[test]
fn a_type_rule_goes_by_what_the_response_is() {
    let proxy = proxy("[[site.main.tag]]\ntypes = 'pdf'\ndirectives = 'noindex'");
    let octets = "X-Field: Content-Type: application/octet-stream";
    for (target, fields, is_pdf) in [
        ("/get.php?id=7", &["X-Field: Content-Type: Application/PDF; charset=binary"][..], true),
        ("/SCAN.PDF", &[octets], true),
        ("/scan.p%64f", &[], true),
        ("/get", &[octets, "X-Field: Content-Disposition: attachment; filename=\"a;b.Pdf\""], true),
        (
            "/get",
            &[octets, "X-Field: Content-Disposition: attachment; filename*=UTF-8''%C3%A9.pdf"],
            true,
        ),
        ("/a.pdf", &[octets, "X-Field: Content-Disposition: attachment; filename=a.zip"], false),
        ("/a.pdf", &["X-Field: Content-Type: text/html"], false),
        ("/a.pdf", &["X-Status: 404", "X-Field: Content-Type: text/html"], false),
        ("/a.pdf", &["X-Status: 404", "X-Field: Content-Type: application/pdf"], false),
    ] {
        let response = proxy.ask(&format!("GET {target}"), fields);
        assert_eq!(response.tags() == ["noindex"], is_pdf, "{target} {fields:?}");
    }
}

#[test]
fn a_path_rule_sees_the_file_that_the_origin_serves() {
    let origin = obliging_origin();
    let proxy = Proxy::start(&origin.policy("[[site.main.tag]]\npaths = '/private/**'\nexcept = '/private/press/'\ndirectives = 'noindex'"));
    for target in [
        "/%70rivate/a",
        "//private/a",
        "/x/../private/a",
        "/private%2Fa",
        "/private",
        "/private/press/../a?x",
    ] {
        assert_eq!(proxy.get(target).tags(), ["noindex"], "{target}");
        assert_eq!(origin.requests().pop().unwrap().target, target);
    }
    for target in ["/private-eye", "/a?/private/", "/private/../a", "/private/press/a"] {
        assert_eq!(proxy.get(target).tags(), NONE, "{target}");
    }
}

#[test]
fn a_rule_holds_whatever_the_status_or_method() {
    let proxy = proxy("noindex = true");
    for (request, status) in
        [("HEAD /", 200), ("POST /", 201), ("GET /", 301), ("GET /", 404), ("GET /", 503)]
    {
        assert_eq!(
            proxy.ask(request, &[&format!("X-Status: {status}")]).tags(),
            ["noindex"],
            "{request} {status}"
        );
    }
    assert_eq!(proxy.get("/robots.txt").tags(), NONE);
}

#[test]
fn the_origins_lines_are_merged_behind_ours_or_left_untouched() {
    let proxy = proxy("[[site.main.tag]]\npaths = '/a'\ndirectives = 'noindex'");
    let origin = [
        "X-Field: X-Robots-Tag: googlebot: nofollow",
        "X-Field: X-Robots-Tag: INDEX,noodp, max-snippet: 9",
    ];
    assert_eq!(
        proxy.ask("GET /a", &origin).tags(),
        ["noindex, noodp", "max-snippet:9", "googlebot: nofollow"]
    );
    assert_eq!(
        proxy.ask("GET /b", &origin).tags(),
        ["googlebot: nofollow", "INDEX,noodp, max-snippet: 9"]
    );
}

#[test]
fn the_origins_lines_can_be_dropped() {
    let proxy =
        proxy("origin_tags = 'drop'\n[[site.main.tag]]\npaths = '/a'\ndirectives = 'nofollow'");
    let origin = ["X-Field: X-Robots-Tag: noindex"];
    assert_eq!(proxy.ask("GET /a", &origin).tags(), ["nofollow"]);
    assert_eq!(proxy.ask("GET /b", &origin).tags(), NONE);
}

#[test]
fn all_rules_apply_and_the_stricter_value_wins() {
    let proxy = proxy(
        "[[all_sites.tag]]\ndirectives = 'max-snippet:50'\n\
         [[site.main.tag]]\npaths = '/a/'\ndirectives = 'nosnippet'\n\
         [[site.main.tag]]\npaths = '*.PNG'\nignore_case = true\ncrawlers = ['Bingbot', 'Googlebot-Image']\n\
         directives = 'NoArchive'\ncustom_directives = 'noYACA'",
    );
    assert_eq!(proxy.get("/").tags(), ["max-snippet:50"]);
    assert_eq!(proxy.get("/a/").tags(), ["nosnippet"]);
    assert_eq!(
        proxy.get("/a/b.png").tags(),
        ["nosnippet", "bingbot: noarchive, noYACA", "googlebot-image: noarchive, noYACA"]
    );
}

#[test]
fn a_query_rule_needs_one_parameter_that_counts() {
    let proxy = proxy(
        "[[site.main.tag]]\npaths = '/shop/'\nexcept_query = ['page', 'utm_*']\ndirectives = 'noindex'\n\
         [[site.main.tag]]\nquery = ['{sort,order}', 'tags[]']\ndirectives = 'nofollow'",
    );
    for (target, expected) in [
        ("/shop/", &[][..]),
        ("/shop/?", &[]),
        ("/shop/?page=2&utm_source=a", &[]),
        ("/shop/?page=2&colour=red", &["noindex"]),
        ("/shop/?%73ort", &["noindex, nofollow"]),
        ("/?tags%5B%5D=a", &["nofollow"]),
        ("/?resort=sort", &[]),
    ] {
        assert_eq!(proxy.get(target).tags(), expected, "{target}");
    }
}

#[test]
fn a_304_carries_the_whole_set_or_nothing() {
    let rules = "[[site.main.tag]]\npaths = ['/path/', '/typed/']\ndirectives = 'nofollow'\n\
                 [[site.main.tag]]\npaths = '/typed/'\ntypes = 'pdf'\ndirectives = 'noindex'";
    let (keeping, dropping) = (proxy(rules), proxy(&format!("origin_tags = 'drop'\n{rules}")));
    let (bare, tagged) =
        (&["X-Status: 304"][..], &["X-Status: 304", "X-Field: X-Robots-Tag: noai"][..]);
    assert_eq!(keeping.ask("GET /path/", tagged).tags(), ["nofollow, noai"]);
    assert_eq!(keeping.ask("GET /path/", bare).tags(), NONE);
    assert_eq!(dropping.ask("GET /path/", bare).tags(), ["nofollow"]);
    assert_eq!(keeping.ask("GET /typed/a.pdf", tagged).tags(), NONE);
    assert_eq!(dropping.ask("GET /typed/a.pdf", bare).tags(), NONE);
    assert_eq!(keeping.ask("GET /other", tagged).tags(), ["noai"]);
    let resumed = ["X-Status: 206", "Range: bytes=1-", "If-Range: Tue, 01 Jan 2030 00:00:00 GMT"];
    assert_eq!(keeping.ask("GET /typed/get.php", &resumed).tags(), NONE);
    assert_eq!(keeping.ask("GET /typed/a.pdf", &resumed).tags(), ["noindex, nofollow"]);
}

#[test]
fn several_ranges_are_served_whole_only_where_a_type_rule_could_apply() {
    let origin = obliging_origin();
    let proxy = Proxy::start(
        &origin
            .policy("[[site.main.tag]]\npaths = '/typed/'\ntypes = 'pdf'\ndirectives = 'noindex'"),
    );
    for (target, range, is_passed) in [
        ("/typed/a", "bytes=0-1,3-4", false),
        ("/typed/a", "bytes=0-1", true),
        ("/a", "bytes=0-1,3-4", true),
    ] {
        proxy.ask(&format!("GET {target}"), &[&format!("Range: {range}")]);
        assert_eq!(
            origin.requests().pop().unwrap().field("range"),
            is_passed.then_some(range),
            "{target}"
        );
    }
}

#[test]
fn bings_ai_directives_merge_to_the_stricter() {
    for key in ["directives", "custom_directives"] {
        let proxy = Proxy::start(&obliging_origin().policy(&format!(
            "[[site.main.tag]]\ncrawlers = 'Bingbot'\n{key} = ['AI-Training:Disallow', 'ai-grounding:disallowextended']"
        )));
        let origin = "X-Field: X-Robots-Tag: Bingbot: ai-training:allow, ai-grounding: disallow";
        assert_eq!(
            proxy.ask("GET /", &[origin]).tags(),
            ["bingbot: ai-grounding:disallow", "bingbot: ai-training:disallow"]
        );
    }
}

#[test]
fn a_date_that_has_passed_counts_as_noindex() {
    for (year, indexing) in [(2020, "noindex"), (2999, "allowed")] {
        let rule = format!("[[site.main.tag]]\ndirectives = 'unavailable_after: {year}-01-01'\n");
        let said = super::explain(&crate::support::Folder::with_policy(&rule), &[], &["/"]);
        assert_eq!(said[0]["indexing"], indexing);
        for (rest, code) in [
            ("[site.main]\nmust_index = '/'\n", "[must-index]"),
            ("[[site.main.robots]]\ndisallow = '/'\n", "[noindex-blocked]"),
        ] {
            let folder = crate::support::Folder::with_policy(format!("{rest}{rule}"));
            assert!(folder.run(&["check", "--policy-only"]).stderr.contains(code), "{year} {code}");
        }
    }
}
