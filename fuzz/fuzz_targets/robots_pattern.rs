//! A ban, an allow and a path: the verdict is what RFC 9309 makes of the generated file.

#![no_main]

use crawlgate::Policy;
use crawlgate_fuzz::{lines, quoted, verdict};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [disallow, allow, path] = lines(text);
    let mut source = format!("[[site.a.robots]]\ndisallow = {}\n", quoted(disallow));
    if !allow.is_empty() {
        source += &format!("allow = {}", quoted(allow));
    }
    let Ok(policy) = source.parse::<Policy>() else { return };
    let file = policy.robots_txt("example.org").unwrap();
    assert!(file.is_ascii() && !file.contains(['#', '\r']), "{file}");
    assert!(file.lines().count() <= 3, "a pattern added a line: {file}");

    let crawlable = verdict(&policy, path).crawlable();
    // The comparison is of raw bytes, so it needs a path that no client would encode or cut.
    let is_plain = path.bytes().all(|it| it.is_ascii_graphic() && !b"\"<>`#%".contains(&it));
    if is_plain && !path.contains("robots.txt") {
        let path = format!("/{}", path.strip_prefix('/').unwrap_or(path));
        let rules = file.lines().skip(1).filter_map(|line| line.split_once(": "));
        let longest = rules
            .filter(|(_, pattern)| matches(pattern, &path))
            .map(|(key, pattern)| (pattern.len(), key == "Allow"))
            .max();
        assert_eq!(crawlable, Some(longest.is_none_or(|(_, allow)| allow)), "{path} under {file}");
    }
});

/// The `robotstxt` crate cannot be the reference: it finds no `*aa` in `/abaaa`.
fn matches(pattern: &str, path: &str) -> bool {
    let anchored = pattern.strip_suffix('$');
    let mut parts = anchored.unwrap_or(pattern).split('*');
    let Some(rest) = parts.next().and_then(|first| path.strip_prefix(first)) else { return false };
    let rest = match anchored.map(|_| parts.next_back()) {
        Some(Some(last)) => rest.strip_suffix(last),
        Some(None) => return rest.is_empty(),
        None => Some(rest),
    };
    rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}
