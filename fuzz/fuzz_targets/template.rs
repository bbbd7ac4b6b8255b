//! A canonical's `from` and `to`, and a path: the URL is fit for a Link and ignores the query.

#![no_main]

use crawlgate::Policy;
use crawlgate_fuzz::{lines, quoted, verdict};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [from, to, path] = lines(text);
    let source = format!(
        "[site.a]\nurl = 'https://example.org'\n[[site.a.canonical]]\nfrom = {}\nto = {}",
        quoted(from),
        quoted(to)
    );
    let Ok(policy) = source.parse::<Policy>() else { return };
    let plain = verdict(&policy, path);
    assert_eq!(plain.canonical(), verdict(&policy, &format!("{path}?q")).canonical());
    let Some(url) = plain.canonical() else { return };
    assert!(url.bytes().all(|it| it.is_ascii_graphic() && !b"\"<>".contains(&it)), "{url}");
    if to.starts_with('/') {
        assert!(url.starts_with("https://example.org/"), "{url}");
    }
});
