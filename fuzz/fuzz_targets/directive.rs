//! Directives and a path: the lines that are sent load as directives, and give the same lines.

#![no_main]

use crawlgate::Policy;
use crawlgate_fuzz::{lines, quoted, verdict};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [directives, path] = lines(text);
    let load = |list: &str| format!("[[site.a.tag]]\ndirectives = [{list}]").parse::<Policy>();
    let Ok(policy) = load(&quoted(directives)) else { return };
    let first = verdict(&policy, path);
    let sent: Vec<_> = first.tags().map(quoted).collect();
    if !sent.is_empty() {
        let policy = load(&sent.join(", ")).unwrap();
        let second = verdict(&policy, path);
        assert_eq!(second.tags().map(quoted).collect::<Vec<_>>(), sent);
        assert_eq!(second.indexing(), first.indexing());
    }
});
