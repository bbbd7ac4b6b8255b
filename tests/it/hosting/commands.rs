//! What `explain`, `diff` and `audit` know of hosting.

use serde_json::json;

use super::*;

const FILES: [&str; 4] = [
    "index.html",
    "page.html",
    "_redirects=/page /b\n/lost /b 302\n",
    "_headers=/page\n  X-Robots-Tag: noindex\n  A: 1\n",
];
const RULES: &str = "platform = 'netlify'
gone = [{ paths = '/old/**' }]
redirect = [{ from = '/a', to = '/page' }]
header = [{ set = { B = '2' }, remove = 'Server' }]
";

#[test]
fn explain_names_the_line_in_either_file() {
    let folder = site(&FILES);
    folder.write("crawlgate.toml", format!("{ROOT}{RULES}"));
    for (target, due) in [
        ("/a?q", json!([301, "/page?q", "crawlgate.toml:5", "redirect"])),
        ("/old/a", json!([410, null, "crawlgate.toml:4", "gone"])),
        ("/lost", json!([302, "/b", "public/_redirects:2", "redirect"])),
        ("/page", json!([null, null, null, "noindex"])),
        ("/nope", json!([null, null, null, "allowed"])),
    ] {
        let told = folder.run(&["explain", "--json", target]).json();
        assert_eq!(
            json!(["status", "location", "answered_by", "indexing"].map(|key| &told[key])),
            due
        );
    }
    let told = folder.run(&["explain", "--json", "/page"]).json();
    assert_eq!(told["headers"], json!({"a": ["1"], "b": ["2"], "server": []}));
    let text = folder.run(&["explain", "/page"]).stdout;
    assert!(text.contains("public/_headers:2, public/_headers:3, crawlgate.toml:6"), "{text}");
}

#[test]
fn diff_shows_changed_answers_and_headers() {
    let folder = site(&FILES);
    folder.write("old.toml", format!("{ROOT}{RULES}"));
    for (from, to, due) in [
        ("to = '/page'", "to = '/c'", "/a\n    answer: 301 /page -> 301 /c"),
        ("/old/**", "/old/a/**", "answer: 410 -> the site's content"),
        ("B = '2'", "B = '3'", "headers: b: 2; no server -> b: 3; no server"),
        ("netlify", "none", "answer: 302 /b -> the site's content"),
    ] {
        folder.write("new.toml", format!("{ROOT}{}", RULES.replace(from, to)));
        let run = folder.run(&["diff", "old.toml", "new.toml"]);
        assert!(run.code == 1 && run.stdout.contains(due), "{run:?}");
    }
}

#[test]
fn audit_finds_an_answer_or_header_that_the_site_lacks() {
    let proxy = serve(&FILES, RULES);
    let mismatches = |rules: &str| {
        proxy.folder.write("other.toml", format!("{ROOT}{rules}"));
        let url = format!("http://{}", proxy.address());
        let report = proxy.folder.run(&["audit", &url, "--json", "-c", "other.toml"]).json();
        let findings = report["findings"].as_array().unwrap().iter();
        findings
            .filter(|it| it["kind"] == "policy-mismatch")
            .map(ToString::to_string)
            .collect::<String>()
    };
    assert_eq!(mismatches(RULES), "");
    for (from, to, due) in [
        ("to = '/page'", "to = '/page', status = 308", "and should be 308 to"),
        ("/old/**", "/older/**", "is 404, and should be 410"),
        ("B = '2'", "B = '3'", "should be `3`"),
        ("'Server'", "'A'", "should be absent"),
    ] {
        let found = mismatches(&RULES.replace(from, to));
        assert!(found.contains(due), "{to}: {found}");
    }
}
