use super::*;
use crate::robots::pattern::Pattern;

const NAMES: [&str; 7] =
    ["*", "Googlebot", "Googlebot-Image", "Bingbot", "GPTBot", "AdsBot-Google", "Other"];

fn pattern(rng: &mut fastrand::Rng) -> String {
    let pieces = (0..rng.usize(..4))
        .map(|_| rng.choice(["a", "b", "/", "ab", "*", "a/"]).unwrap())
        .collect::<String>();
    format!("/{}{}", pieces.replace("**", "*"), if rng.u8(..5) == 0 { "$" } else { "" })
}

fn file(rng: &mut fastrand::Rng, groups: usize) -> String {
    let mut text = String::new();
    for _ in 0..rng.usize(..=groups) {
        (0..rng.usize(1..3))
            .for_each(|_| text += &format!("User-agent: {}\n", rng.choice(NAMES).unwrap()));
        text += rng.choice(["", "", "Crawl-delay: 2\n", "# note\n\n"]).unwrap();
        (0..rng.usize(..5)).for_each(|_| {
            text += &format!("{}: {}\n", rng.choice(["Allow", "Disallow"]).unwrap(), pattern(rng))
        });
    }
    text
}

/// The manual's rules, taken one URL at a time.
fn is_banned(
    site: &RobotsTxt<usize>,
    own: &RobotsTxt<usize>,
    must_index: &[String],
    crawler: &str,
    target: &str,
) -> bool {
    let group = own.group_for(crawler);
    let mut chain = crawlers::groups_of(crawler);
    let last = chain.find(|name| {
        site.groups().iter().any(|it| it.name == *name)
            || group.is_some_and(|it| it.stands_alone && it.name == *name)
    });
    let rules =
        || site.groups().iter().filter(|it| Some(&*it.name) == last).flat_map(|it| it.rules.iter());
    let allows =
        || rules().chain(group.iter().flat_map(|it| it.rules.iter())).filter(|it| it.allow);
    let bans = |ban: &Pattern, target: &str| {
        ban.matches(target)
            && !allows().any(|it| it.pattern.matches(target) && it.pattern.len() >= ban.len())
    };
    let is_lifted = |ban: &Pattern| {
        SEARCH_ENGINES.contains(&crawler) && must_index.iter().any(|page| bans(ban, page))
    };
    own.ban(crawler, target).is_some()
        || rules().any(|it| !it.allow && bans(&it.pattern, target) && !is_lifted(&it.pattern))
}

#[test]
fn a_joined_file_bans_what_either_source_does() {
    let (mut inexact, mut changed) = (0, 0);
    for seed in 0..700 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (text, own) = (file(rng, 4), RobotsTxt::parse(file(rng, 2).as_bytes(), |_| true));
        let groups = own.groups().iter().map(|it| Group {
            name: it.name.clone(),
            rules: Arc::new(Rules::new(it.rules.iter().cloned().collect())),
            lines: Vec::new(),
            stands_alone: rng.u8(..4) == 0,
        });
        let (site, own) = (
            RobotsTxt::parse(text.as_bytes(), |_| true),
            RobotsTxt::new(groups.collect(), Vec::new()),
        );
        let must_index: Vec<_> =
            rng.bool().then(|| pattern(rng).replace(['*', '$'], "")).into_iter().collect();
        let policy = Additions { file: Some(&own), must_index: &must_index, drops_sitemaps: false };
        let joined = Joiner::new(
            &SiteFile::parse(text.as_bytes()),
            &policy,
            if seed % 3 == 0 { Form::Shared } else { Form::Copied },
        )
        .run()
        .unwrap();
        let served = joined.text.as_deref().unwrap_or(text.as_bytes());
        let read = RobotsTxt::parse(served, |_| true);
        for _ in 0..40 {
            let target = format!(
                "/{}",
                (0..rng.usize(..6))
                    .map(|_| rng.choice(['a', 'b', '/']).unwrap())
                    .collect::<String>()
            );
            for crawler in NAMES.into_iter().chain(["Applebot"]) {
                let (due, found) = (
                    is_banned(&site, &own, &must_index, crawler, &target),
                    read.ban(crawler, &target).is_some(),
                );
                // A result that says it falls short may ban more, and never less.
                assert!(
                    found == due || found && joined.fault.is_some(),
                    "seed {seed}: {crawler} at {target}\n{text}\n--\n{}\n--\n{}",
                    own.render(),
                    String::from_utf8_lossy(served)
                );
            }
        }
        inexact += usize::from(joined.fault.is_some());
        changed += usize::from(joined.text.is_some());
    }
    assert!(changed > 400 && inexact < 20, "{changed} changed, {inexact} inexact");
}
