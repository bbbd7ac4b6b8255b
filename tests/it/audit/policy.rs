//! `audit -c`: the site against its policy.

use super::*;
use crate::support::Proxy;

const RULES: &str = r#"
must_index = ["/", "/unlinked"]
url = "https://example.org"

[[site.main.robots]]
disallow = "/search/"

[[site.main.robots]]
crawlers = "@ai-training"
disallow = "/"

[[site.main.tag]]
types = ["pdf", "image"]
directives = "noindex"

[[site.main.canonical]]
from = "/{page}.md"
to = "/{page}"
"#;

fn origin() -> Origin {
    site(|target, _| match target {
        "/" => Some(page(&[], links("/a.pdf /a.md /search/ /own") + "<img src=/logo>")),
        "/a.pdf" => Some(reply(200, &["X-Robots-Tag: index, nosnippet"], "")),
        "/logo" => Some(reply(200, &["Content-Type: image/png"], "")),
        "/own" => Some(page(&["X-Robots-Tag: noindex"], "")),
        "/a.md" | "/search/" | "/unlinked" => Some(text("")),
        _ => None,
    })
}

fn compare(url: &str, policy: &str) -> Vec<String> {
    found(&Folder::with_policy(policy).run(&["audit", url, "--json", "-c", "crawlgate.toml"]))
}

#[test]
fn a_site_behind_crawlgate_matches_its_policy_until_that_changes() {
    let origin = origin();
    let policy = origin.policy(RULES);
    let proxy = Proxy::start(&policy);
    let url = format!("http://{}", proxy.address());
    assert_eq!(compare(&url, &policy), [""; 0]);
    let dropping = origin.policy(&format!("origin_tags = \"drop\"{RULES}"));
    assert_eq!(compare(&url, &dropping), ["policy-mismatch /a.pdf", "policy-mismatch /own"]);
    let banning = policy.replace("\"/search/\"", "[\"/search/\", \"/new/\"]");
    assert_eq!(compare(&url, &banning), ["policy-mismatch /new/"]);
    let listing = origin.policy(&format!("sitemaps = \"/map.xml\"{RULES}"));
    assert_eq!(compare(&url, &listing), ["policy-mismatch /robots.txt"]);
}

#[test]
fn a_site_that_bypasses_crawlgate_differs_wherever_the_policy_acts() {
    let origin = origin();
    let differing =
        ["/", "/a.md", "/a.pdf", "/logo", "/search/"].map(|it| format!("policy-mismatch {it}"));
    assert_eq!(compare(&origin.url(), &origin.policy(RULES)), differing);
}

#[test]
fn a_policy_that_only_lies_around_is_not_compared() {
    let origin = origin();
    let run = Folder::with_policy(origin.policy(RULES)).run(&["audit", &origin.url(), "--json"]);
    assert_eq!(found(&run), [""; 0]);
}

#[test]
fn a_must_index_page_may_not_redirect_to_a_hidden_one() {
    let origin = site(|target, _| match target {
        "/" => Some(page(&[], "")),
        "/pricing" => Some(redirect("/login")),
        "/login" => Some(page(&[], "<meta name=robots content=noindex>")),
        _ => None,
    });
    let policy = origin.policy("must_index = \"/pricing\"");
    assert_eq!(compare(&origin.url(), &policy), ["policy-mismatch /pricing"]);
}

#[test]
fn a_preview_site_is_meant_to_be_hidden() {
    let origin = origin();
    let policy = origin.policy("noindex = true");
    let proxy = Proxy::start(&policy);
    let url = format!("http://{}", proxy.address());
    assert_eq!(compare(&url, &policy), [""; 0]);
    assert!(
        found(&Folder::new().run(&["audit", &url, "--json"])).contains(&"home-hidden /".into())
    );
}

#[test]
fn a_blocked_noindex_that_the_policy_accepts_is_no_finding_but_a_missing_page_is() {
    let origin = origin();
    let accepting =
        "[[site.main.tag]]\npaths = '/search/'\ndirectives = 'noindex'\neven_if_blocked = true";
    let policy = origin.policy(&format!("{RULES}{accepting}")).replace("/unlinked", "/gone");
    let proxy = Proxy::start(&policy);
    assert_eq!(compare(&format!("http://{}", proxy.address()), &policy), ["policy-mismatch /gone"]);
}

#[test]
fn a_rule_for_another_type_accepts_no_blocked_noindex() {
    let origin = origin();
    let rules = "[[site.main.robots]]\ndisallow = '/own$'\n\
                 [[site.main.tag]]\ntypes = 'pdf'\ndirectives = 'noindex'\neven_if_blocked = true";
    let policy = origin.policy(rules);
    let proxy = Proxy::start(&policy);
    assert_eq!(compare(&format!("http://{}", proxy.address()), &policy), ["noindex-blocked /own"]);
}

#[test]
fn a_203_gets_no_canonical_and_so_lacks_none() {
    let origin = site(|path, _| (path == "/").then(|| crate::support::reply(203, &[], "")));
    let entry = "[[site.main.canonical]]\nfrom = '/'\nto = 'https://example.org/'\n";
    let proxy = Proxy::start(&origin.policy(entry));
    let url = format!("http://{}", proxy.address());
    assert_eq!(
        found(&proxy.folder.run(&["audit", &url, "-c", "crawlgate.toml", "--json"])),
        [""; 0]
    );
}
