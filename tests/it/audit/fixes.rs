//! Each printed fix clears its finding.

use super::folder::build;
use super::*;

/// Pastes lines as a person would: keys into the site's table, and entries at the end.
fn paste(policy: &str, lines: &str) -> String {
    let (keys, entries) = lines.split_at(lines.find("[[").unwrap_or(lines.len()));
    policy.replacen(
        "[site.main]",
        &format!("[site.main]{}", keys.trim_start_matches("[site.main]")),
        1,
    ) + "\n"
        + entries
}

#[test]
fn a_fix_goes_no_further_than_the_fault() {
    let refresh = |to| format!("<meta http-equiv=refresh content='0;url={to}'>");
    let own = "[[site.main.tag]]\npaths = '/a*'\ndirectives = 'nofollow'";
    for (page, rules, lines) in [
        ("<meta name=bingbot content=no-index>", "", Some("crawlers = \"bingbot\"")),
        (&refresh("/#part"), "", Some("to = \"/#part\"")),
        (&refresh("?again"), "", None),
        (&refresh("http://localhost:1313/"), "", None),
        ("<meta name=robots content=follow>", own, None),
        ("<p><link rel=canonical href=/>", "", Some("Give the site a `url`")),
    ] {
        let folder = Folder::with_policy(format!("[site.main]\nroot = 'dist'\n{rules}"));
        folder.write("dist/index.html", links("/a.html"));
        folder.write("dist/a.html", page);
        let cause =
            folder.run(&["audit", "-c", "crawlgate.toml", "--json"]).json()["causes"][0].take();
        let printed = cause["policy_lines"].as_str();
        assert!(cause.is_object() && printed.is_some() == lines.is_some(), "{page}: {cause}");
        assert!(printed.unwrap_or_default().contains(lines.unwrap_or_default()), "{cause}");
    }
}

#[test]
fn a_pasted_fix_clears_its_finding_and_adds_none() {
    let listed = urlset("https://example.org", "/ /a.html");
    let listed = ("sitemap.xml", listed.as_str());
    let (page, hidden) = (("a.html", ""), ("a.html", "<meta name=robots content=noindex>"));
    let ban = |path| ("robots.txt", format!("User-agent: *\nDisallow: {path}\nDisallow: /kept/"));
    let [a, assets, all] = ["/a.", "/x/", "/"].map(ban);
    let [a, assets, all] = [&a, &assets, &all].map(|it| (it.0, it.1.as_str()));
    for (kind, files, rules) in [
        (
            "sitemap-noindex",
            &[page, listed][..],
            "[[site.main.tag]]\npaths = '/a*'\ndirectives = 'noindex'",
        ),
        ("sitemap-noindex", &[page, listed, ("_headers", "/a.html\n  X-Robots-Tag: noindex")], ""),
        ("sitemap-blocked", &[page, listed, a], ""),
        ("sitemap-blocked", &[page, listed], "[[site.main.robots]]\ndisallow = '/a.'"),
        (
            "sitemap-blocked",
            &[page, listed],
            "[[site.main.robots]]\ncrawlers = ['Googlebot', 'Bingbot']\ndisallow = '/a.'",
        ),
        ("noindex-blocked", &[hidden, a], "origin_robots = 'keep'"),
        ("blocked-asset", &[("a.html", "<script src=/x/a.js></script>"), assets], ""),
        ("blocked-preview", &[("a.html", "<meta property=og:image content=/x/a.png>"), assets], ""),
        ("home-hidden", &[page, all], ""),
        ("home-hidden", &[page, ("_headers", "/*\n  X-Robots-Tag: none")], ""),
        ("header-meta-conflict", &[hidden, ("_headers", "/a.html\n  X-Robots-Tag: index")], ""),
        ("invalid-directive", &[("a.html", "<meta name=robots content=noindx>")], ""),
        ("dead-canonical", &[page, ("_headers", "/a.html\n  Link: </no>; rel=canonical")], ""),
        (
            "invalid-canonical",
            &[
                ("a.html", "<p><link rel=canonical href=/>"),
                ("b.html", "<p><link rel=canonical href=b.html>"),
                ("c.html", "<p><link rel=canonical href=/no>"),
                ("d.html", "<p><link rel=canonical href=http://localhost:3000/>"),
            ],
            "",
        ),
        ("meta-refresh", &[("a.html", "<meta http-equiv=refresh content='0;url=/?a={b}'>")], ""),
    ] {
        let (folder, policy) =
            (build(files), format!("[site.main]\nroot = 'dist'\nplatform = 'netlify'\n{rules}"));
        let audit = |policy: &str| {
            folder.write("crawlgate.toml", policy);
            folder.run(&["audit", "-c", "crawlgate.toml", "--json"])
        };
        let before = audit(&policy);
        let causes = before.json()["causes"].take();
        let cause = causes.as_array().unwrap().iter().find(|it| it["kind"] == kind);
        let lines = cause
            .and_then(|it| it["policy_lines"].as_str())
            .unwrap_or_else(|| panic!("{kind}: {before:?}"));
        let left = found(&audit(&paste(&policy, lines)));
        assert!(
            left.iter().all(|it| !it.starts_with(kind) && found(&before).contains(it)),
            "{kind}: {lines}\n{left:?}"
        );
        let checked = folder.run(&["check", "--strict"]);
        assert!(
            checked.code == 0 || lines.contains("# Take") || checked.stderr.contains("_headers"),
            "{lines}\n{checked:?}"
        );
        if files.contains(&a) {
            assert!(folder.run(&["robots"]).stdout.contains("Disallow: /kept/"), "{lines}");
        }
    }
}
