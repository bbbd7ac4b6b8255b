//! A glob and a path: `paths` and `except` agree, and so do the path's equivalent spellings.

#![no_main]

use crawlgate::Policy;
use crawlgate_fuzz::{lines, quoted, verdict};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [glob, path] = lines(text);
    let load = |key: &str| {
        format!("[[site.a.tag]]\ndirectives = 'nofollow'\n{key} = {}", quoted(glob))
            .parse::<Policy>()
    };
    let is_tagged = |policy: &Policy, path: &str| verdict(policy, path).tags().next().is_some();
    let Ok(policy) = load("paths") else { return };
    let matches = is_tagged(&policy, path);
    for spelling in [format!("//{path}"), format!("/./{path}"), format!("{path}?q")] {
        assert_eq!(is_tagged(&policy, &spelling), matches, "{spelling}");
    }
    // robots.txt gets no rule, and a packed file gets the rules of two paths.
    let is_special = ["robots", "gz", "br", "zst", "%"].map(|it| path.to_lowercase().contains(it));
    if !is_special.contains(&true)
        && let Ok(opposite) = load("except")
    {
        assert_ne!(is_tagged(&opposite, path), matches);
    }
});
