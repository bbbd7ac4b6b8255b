//! Seeded random policies: `explain` agrees with the daemon, and the lints tell the truth.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::Value;

use super::{explain, obliging_origin};
use crate::support::{Folder, Proxy};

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

#[test]
fn explain_agrees_with_the_running_proxy() {
    let origin = obliging_origin();
    let proxy = Proxy::start(&origin.policy(""));
    let mut wire = proxy.connect();
    let (mut loaded, mut tagged) = (0, 0);
    for seed in 0..80 {
        let mut rng = Rng::with_seed(seed);
        let tags: String =
            (0..3).map(|_| tag_entry(&mut rng) + "even_if_blocked = true\n").collect();
        if proxy.reload(&origin.policy(&(robots_entries(&mut rng).concat() + &tags))).code != 0 {
            continue;
        }
        loaded += 1;
        let file = wire.ask("GET /robots.txt", &[]).text().to_owned();
        let targets: Vec<_> = (0..40).map(|_| target(&mut rng)).collect();
        for (target, said) in
            targets.iter().zip(explain(&proxy.folder, &["--crawler", "Bingbot"], &targets))
        {
            let response = wire.ask(
                &format!("GET {target}"),
                &[&format!("X-Field: Content-Type: {}", said["type"].as_str().unwrap())],
            );
            assert_eq!(said["tags"], Value::from(response.tags()), "seed {seed}: {target}");
            assert_eq!(
                said["crawlable"],
                allows(&file, "Bingbot", target),
                "seed {seed}: {target}"
            );
            let is_noindex = response.tags().iter().any(|line| line.contains("noindex"));
            assert_eq!(
                said["indexing"] == "noindex",
                is_noindex && said["crawlable"] == true,
                "seed {seed}: {target}"
            );
            tagged += usize::from(is_noindex);
        }
    }
    assert!(
        loaded > 20 && tagged > 200,
        "too little was tested: {loaded} policies, {tagged} noindex"
    );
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
