//! Seeded random policies: `explain` agrees with the daemon, and the lints tell the truth.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{explain, obliging_origin};
use crate::support::{Folder, Message, Proxy, Wire};

const GLOBS: &[&str] = &[
    "/",
    "/$",
    "/a/",
    "/a/b/",
    "/a",
    "/b/**",
    "/a/*/c",
    "*.pdf",
    "/a/**/*.pdf",
    "/{a,b}/c.html",
    "c*",
];
const PATTERNS: &[&str] =
    &["/", "/a/", "/a/b/", "/a$", "/b/", "/*.pdf$", "/*?", "/*/c", "/*$", "/a/b/c.html"];
const DIRECTIVES: &[&str] =
    &["noindex", "noindex", "noindex", "nofollow", "max-snippet:5", "nosnippet", "index"];
const SEGMENTS: &[&str] =
    &["a", "b", "c", "A", "%61", "..", "", "c.html", "index.html", "c.pdf", "c.png"];

/// A line for `key` with up to `most` of `values`, or nothing.
fn some(rng: &mut Rng, key: &str, values: &[&str], most: usize) -> String {
    let chosen: BTreeSet<_> =
        (0..rng.usize(..=most)).map(|_| *rng.choice(values).unwrap()).collect();
    if chosen.is_empty() {
        String::new()
    } else {
        format!("{key} = {:?}\n", Vec::from_iter(chosen))
    }
}

fn robots_entries(rng: &mut Rng) -> [String; 2] {
    ["", "crawlers = 'Bingbot'\n"].map(|crawlers| {
        let rules = some(rng, "disallow", PATTERNS, 2) + &some(rng, "allow", PATTERNS, 1);
        if crawlers.is_empty() || rng.u8(..3) == 0 {
            format!("[[site.main.robots]]\n{crawlers}{rules}")
        } else {
            String::new()
        }
    })
}

fn tag_entry(rng: &mut Rng) -> String {
    let mut entry =
        format!("[[site.main.tag]]\ndirectives = '{}'\n", rng.choice(DIRECTIVES).unwrap())
            + &some(rng, "paths", GLOBS, 2);
    for (key, values) in [
        ("except", GLOBS),
        ("types", &["pdf", "image"]),
        ("query", &["q", "*"]),
        ("crawlers", &["Bingbot"]),
    ] {
        if rng.bool() {
            entry += &some(rng, key, values, 1);
        }
    }
    entry + if rng.u8(..5) == 0 { "ignore_case = true\n" } else { "" }
}

#[test]
fn many_rules_with_no_path_give_what_each_gives_alone() {
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let entries: Vec<_> = (0..40)
            .map(|_| tag_entry(&mut rng).replace("'index'", "'noai'").replace("paths =", "#"))
            .filter(|it| Folder::with_policy(it).run(&["check", "--policy-only"]).code == 0)
            .collect();
        let targets: Vec<_> = (0..60).map(|_| target(&mut rng)).collect();
        let said = |policy: &str| explain(&Folder::with_policy(policy), &[], &targets);
        // The same rules, as ones that have a path.
        let pathed = entries.concat().replace("'\n#", "'\n").replace("\n [", "\n# [");
        let pathed = pathed.replace("tag]]\n", "tag]]\npaths = ['/$', '/**/{*}']\n");
        assert_eq!(
            said(&entries.concat().replace("tag]]\n", "tag]]\n\n")),
            said(&pathed),
            "seed {seed}"
        );
    }
}

fn target(rng: &mut Rng) -> String {
    let path: String =
        (0..rng.usize(1..4)).map(|_| format!("/{}", rng.choice(SEGMENTS).unwrap())).collect();
    path + rng.choice(["", "", "?q=1", "?x"]).unwrap()
}

/// What an outside parser makes of a robots.txt. The `robotstxt` crate will not do here: it loses
/// matches where the text after a `*` occurs more than once.
fn allows(file: &str, crawler: &str, target: &str) -> bool {
    texting_robots::Robot::new(crawler, file.as_bytes()).unwrap().allowed(target)
}

/// Entries of every kind, with the site's switches before them.
fn site(rng: &mut Rng) -> String {
    let mut site = format!("url = 'https://example.org'\nredirect_https = {}\n", rng.u8(..4) == 0);
    let [star, bing] = robots_entries(rng);
    site += &(star
        + &bing
        + if bing.contains("disallow") && rng.bool() { "enforce = true\n" } else { "" });
    site.extend((0..3).map(|_| tag_entry(rng) + "even_if_blocked = true\n"));
    let from = rng.choice(["/a/{x...}", "/{x...}.pdf", "/{x}/c"]).unwrap();
    site + &format!("[[site.main.canonical]]\nfrom = '{from}'\nto = '/b/{{x}}'\n")
}

#[test]
fn explain_the_library_the_layer_and_the_daemon_agree() {
    let origin = obliging_origin();
    let trusting =
        |site: &str| origin.policy(&format!("{site}[server]\ntrusted_proxies = '127.0.0.1'"));
    let proxy = Proxy::start(&trusting(""));
    let layer = crawlgate::CrawlgateLayer::new("[site.main]".parse().unwrap());
    let (handle, mut wire) = (layer.handle(), proxy.connect());
    let mut layered = Wire::connect(super::layer::serve(layer));
    let (mut statuses, mut tagged) = (BTreeSet::new(), 0);
    for seed in 0..80 {
        let mut rng = Rng::with_seed(seed);
        let policy = trusting(&site(&mut rng));
        if proxy.reload(&policy).code != 0 {
            continue;
        }
        handle.swap(policy.parse().unwrap());
        let library = handle.current();
        let file = layered.ask("GET /robots.txt", &[]).text().to_owned();
        assert_eq!(library.robots_txt("example.org"), Some(&*file));
        // A URL parser resolves dot segments, so only a bare path, which counts as HTTPS, has them.
        let url = |_| match target(&mut rng) {
            target if target.contains("..") || rng.bool() => target,
            target => format!("http://example.org{target}"),
        };
        let urls: Vec<_> = (0..40).map(url).collect();
        for (url, said) in urls.iter().zip(explain(&proxy.folder, &["--crawler", "Bingbot"], &urls))
        {
            let (target, kind) =
                (url.trim_start_matches("http://example.org"), said["type"].as_str().unwrap());
            let scheme = if target == url { "https" } else { "http" };
            let fields = format!(
                "User-Agent: bingbot/2.0|X-Forwarded-Proto: {scheme}|X-Type: {kind}|X-Field: Content-Type: {kind}"
            );
            let (request, fields) =
                (format!("GET {target}"), fields.split('|').collect::<Vec<_>>());
            let (response, verdict) =
                (wire.ask(&request, &fields), library.verdict(url, "Bingbot").unwrap());
            let seen = |it: &Message| {
                json!([it.status, it.field("location"), it.tags(), it.field("link")])
            };
            let link = said["canonical"].as_str().map(|url| format!("<{url}>; rel=\"canonical\""));
            let status = said["status"].as_u64().unwrap_or(200);
            let case = format!("seed {seed}: {url}");
            assert_eq!(
                seen(&response),
                json!([status, said["location"], said["tags"], link]),
                "{case}"
            );
            assert!(verdict.tags().eq(response.tags()), "{case}");
            assert_eq!(verdict.location(), response.field("location"), "{case}");
            if status != 308 {
                assert_eq!(seen(&layered.ask(&request, &fields)), seen(&response), "{case}");
            }
            assert_eq!(said["crawlable"], allows(&file, "Bingbot", target), "{case}");
            let is_noindex = response.tags().iter().any(|line| line.contains("noindex"));
            assert_eq!(
                said["indexing"] == "noindex",
                is_noindex && said["crawlable"] == true,
                "{case}"
            );
            statuses.insert(status);
            tagged += usize::from(is_noindex);
        }
    }
    assert!(statuses.len() == 3 && tagged > 200, "too little was tested: {statuses:?}, {tagged}");
}

/// The robots.txt that entries spell out, written with no help from crawlgate.
fn as_written(entry: &str) -> String {
    let mut file = "User-agent: *\nDisallow: /never\n".to_owned();
    for (key, patterns) in entry.lines().filter_map(|line| line.split_once(" = [")) {
        patterns
            .split('"')
            .skip(1)
            .step_by(2)
            .for_each(|pattern| file += &format!("{key}: {pattern}\n"));
    }
    file
}

#[test]
fn every_lints_example_shows_its_fault() {
    let mut codes = BTreeSet::new();
    for seed in 0..250 {
        let mut rng = Rng::with_seed(seed);
        let (robots, tags) = (robots_entries(&mut rng), [tag_entry(&mut rng), tag_entry(&mut rng)]);
        let policy =
            format!("[site.main]\nmust_index = '/b/c'\n{}{}", robots.concat(), tags.concat());
        let files =
            [as_written(&robots[0]), as_written(&robots[usize::from(!robots[1].is_empty())])];
        let is_banned = |target: &str| files.each_ref().map(|file| !allows(file, "Any", target));
        // What each entry does alone, where no other lint can keep it from loading.
        let applies = |entry: &str, target: &str, media: &str| {
            let alone = Folder::with_policy(entry.replace("'index'", "'noai'"));
            let run = alone.run(&["explain", "--json", "--type", media, target]);
            run.code == 0 && run.json()["rules"] != Value::Array(vec![])
        };
        let selects = |entry: &str, target: &str| {
            ["html", "pdf", "image"].iter().any(|media| applies(entry, target, media))
        };
        let report = Folder::with_policy(&policy).run(&["check", "--policy-only", "--json"]).json();
        for diagnostic in report["diagnostics"].as_array().unwrap() {
            let Some(example) = diagnostic["example"].as_str() else { continue };
            let second_starts = policy.lines().count() - tags[1].lines().count();
            let at = usize::from(diagnostic["line"].as_u64().unwrap() as usize > second_starts);
            let (entry, other) = (&tags[at], &tags[1 - at]);
            let code = diagnostic["code"].as_str().unwrap();
            let shows_it = match code {
                "noindex-blocked" => {
                    let crawler = usize::from(
                        diagnostic["message"]
                            .as_str()
                            .unwrap()
                            .to_lowercase()
                            .starts_with("bingbot"),
                    );
                    entry.contains("'noindex'")
                        && selects(entry, example)
                        && is_banned(example)[crawler]
                }
                "must-index" => {
                    is_banned(example).contains(&true)
                        || tags
                            .iter()
                            .any(|it| it.contains("'noindex'") && applies(it, example, "html"))
                }
                "inherit-needed" => is_banned(example) == [true, false],
                "cancelled-ban" => is_banned(example).contains(&false),
                "lifts-another-rule" => {
                    selects(entry, example)
                        && selects(other, example)
                        && other.contains("'noindex'")
                }
                "matches-nothing" => !selects(entry, example),
                other => panic!("no check for the example of {other}"),
            };
            assert!(shows_it, "seed {seed}: {diagnostic} in\n{policy}");
            codes.insert(code.to_owned());
        }
    }
    assert_eq!(codes.len(), 6, "some lints never fired: {codes:?}");
}

#[test]
fn diff_finds_a_change_wherever_random_urls_show_one() {
    let mut changed = 0;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let entries =
            robots_entries(&mut rng).concat() + &tag_entry(&mut rng) + "even_if_blocked = true\n";
        let mut lines: Vec<_> = entries.lines().collect();
        lines.remove(rng.usize(..lines.len()));
        let folder = Folder::with_policy(&entries);
        folder.write("old.toml", lines.join("\n"));
        folder.write("urls.txt", (0..200).map(|_| target(&mut rng) + "\n").collect::<String>());
        let diff = |options: &[&str]| {
            folder.run(&[&["diff", "old.toml", "crawlgate.toml"], options].concat())
        };
        let (drawn, listed) = (diff(&[]), diff(&["--urls", "urls.txt"]));
        assert_eq!(
            drawn.code, listed.code,
            "seed {seed}:\n{entries}\n{lines:?}\n{}",
            listed.stdout
        );
        changed += usize::from(drawn.code == 1);
    }
    assert!(changed > 40, "too little was tested: {changed}");
}
