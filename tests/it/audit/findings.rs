//! Each fault gives its finding, and nothing else does.

use super::*;

#[test]
fn planted_faults_give_exactly_their_findings() {
    let other = site(|_, _| None);
    let origin = faulty_site(other.url());
    let run = audit(&origin, &["--json"]);
    let expected = [
        "blocked-asset /assets/site.css",
        "broken-link /assets/site.css",
        "canonical-conflict /blog/two",
        "dead-canonical /a.pdf",
        "dead-canonical /blog/dead",
        "dead-canonical /blog/shy",
        "fetch-failed /broken",
        "header-meta-conflict /docs/torn",
        "invalid-directive /docs/typo",
        "invalid-robots /robots.txt",
        "invalid-sitemap /lost.xml",
        "noindex-blocked /private/secret",
        "redirect-elsewhere /out",
        "redirect-loop /loop",
        "sitemap-blocked /private/listed",
        "sitemap-dead /gone",
        &format!("sitemap-elsewhere {}/theirs.xml", other.url()),
        "sitemap-noindex /docs/hidden",
        "sitemap-redirect /moved",
    ];
    assert_eq!(found(&run), expected);
    assert_eq!((run.code, run.stderr.as_str()), (1, ""));
    assert_eq!(other.requests().len(), 0);
    assert_eq!((times_asked(&origin, "/private/secret"), times_asked(&origin, "/behind")), (1, 0));
}

#[test]
fn a_sound_site_with_the_usual_oddities_gives_nothing() {
    let other = site(|_, _| None);
    let elsewhere = other.url();
    let origin = site(move |target, url| {
        Some(match target {
            "/robots.txt" => {
                text("User-agent: *\nDisallow: /admin/\nDisallow: /cdn-cgi/\nAllow: /admin/a.js")
            }
            "/sitemap.xml" => text(format!(
                "\u{feff}<urlset {XMLNS} xmlns:image='i'><url><loc> <![CDATA[{url}/?a&b]]> </loc><lastmod/>\
                 <image:image><image:loc>{url}/admin/a.png</image:loc></image:image></url>\
                 <url><loc>{url}/?a&amp;c</loc></url></urlset>"
            )),
            "/" | "/?a&b" | "/?a&c" => page(
                &["X-Robots-Tag: noodp, max-image-preview:large"],
                links(&format!(
                    "/admin/ /draft /copy /cdn-cgi/l/email #top mailto:a@b javascript:x {elsewhere}"
                )) + "<meta name=robots content='index, follow, max-snippet:-1'>\
                       <meta name=google content=notranslate><img src=/admin/logo.png>\
                       <script src=/admin/a.js></script><script src=/cdn-cgi/a.js></script>\
                       <!-- <meta name=robots content=noindex> -->\
                       <template><template></template><meta name=robots content=noindex><a href=/{{x}}></template>\
                       <meta http-equiv=refresh content=300><noscript><meta http-equiv=refresh content='0;/no'></noscript>\
                       <script>'<meta name=robots content=noindex>'</script>",
            ),
            "/admin/" => page(&[], "<link rel=stylesheet href=a.css>"),
            "/admin/a.js" | "/admin/b.js" | "/admin/logo.png" => reply(200, &[], ""),
            "/draft" => page(
                &["X-Robots-Tag: noindex"],
                "<link rel=canonical href=''><script src=/admin/b.js></script>",
            ),
            "/copy" => page(&[], format!("<link rel=canonical href={elsewhere}/admin/>")),
            _ => return None,
        })
    });
    let run = audit(&origin, &["--json", "--strict"]);
    assert_eq!((run.code, found(&run)), (0, vec![]));
    assert_eq!((times_asked(&origin, "/?a&b"), times_asked(&origin, "/?a&c")), (1, 1));
    assert_eq!(other.requests().len(), 0);
}

#[test]
fn a_hidden_home_page_is_an_error() {
    let hidden = |robots: &'static str, meta: &'static str| {
        let origin = site(move |target, _| match target {
            "/robots.txt" => Some(text(robots)),
            "/" => Some(redirect("/en/")),
            _ => Some(page(&[], format!("<meta name={meta} content=noindex>"))),
        });
        found(&audit(&origin, &["--json"]))
    };
    assert_eq!(hidden("", "googlebot"), ["home-hidden /"]);
    assert_eq!(hidden("User-agent: bingbot\nDisallow: /", "other"), ["home-hidden /"]);
    assert_eq!(hidden("User-agent: GPTBot\nDisallow: /", "googlebot-news"), [""; 0]);
}

#[test]
fn many_urls_with_one_cause_read_as_one_finding() {
    let origin = site(|target, url| match target {
        "/sitemap.xml" => {
            Some(text((0..300).map(|n| format!("{url}/p/{n}\n")).collect::<String>()))
        }
        "/" => Some(page(&[], "")),
        "/robots.txt" => None,
        _ => Some(page(&["X-Robots-Tag: noindex"], "")),
    });
    let shown = audit(&origin, &[]).stdout;
    assert_eq!(shown.matches("error[sitemap-noindex]").count(), 1, "{shown}");
    assert!(shown.contains("and 295 more") && shown.contains("1 allowed, 300 noindex"), "{shown}");
    assert_eq!(found(&audit(&origin, &["--json"])).len(), 300);
}

#[test]
fn warnings_fail_only_with_strict_and_any_kind_can_be_ignored() {
    let origin = site(|target, _| (target == "/").then(|| page(&["X-Robots-Tag: nosnipet"], "")));
    assert_eq!(audit(&origin, &[]).code, 0);
    assert_eq!(audit(&origin, &["--strict"]).code, 1);
    assert_eq!(audit(&origin, &["--strict", "--ignore", "home-hidden,invalid-directive"]).code, 0);
    assert_eq!(audit(&origin, &["--ignore", "no-such-kind"]).code, 2);
}

#[test]
fn the_manual_lists_every_kind() {
    let help = Folder::new().run(&["audit", "--help"]).stdout;
    let kinds = help.split("[possible values: ").nth(1).unwrap().split(']').next().unwrap();
    for kind in kinds.split(',').map(str::trim) {
        assert!(
            include_str!("../../../docs/audit.md").contains(&format!("| `{kind}` |")),
            "{kind}"
        );
    }
}

#[test]
fn an_expired_page_is_hidden_and_bings_ai_directives_are_valid() {
    let findings = |line: &'static str| {
        found(&audit(&site(move |path, _| (path == "/").then(|| page(&[line], ""))), &["--json"]))
    };
    assert_eq!(findings("X-Robots-Tag: unavailable_after: 2020-01-01"), ["home-hidden /"]);
    assert_eq!(findings("X-Robots-Tag: unavailable_after: 2999-01-01"), [""; 0]);
    assert_eq!(
        findings("X-Robots-Tag: bingbot: ai-training:disallow, ai-grounding:allow"),
        [""; 0]
    );
}
