//! Any bytes as a `paths_file`: no line acts as a glob, and UTF-16 reads the same as UTF-8.

#![no_main]

use std::fs;

use crawlgate::{Indexing, Policy};
use crawlgate_fuzz::verdict;

const POLICY: &str = "[site.a]\nhosts = 'example.org'
[[site.a.tag]]\npaths_file = 'list'\ndirectives = 'noindex'";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("policy.toml");
    fs::write(&file, POLICY).unwrap();
    let text = String::from_utf8_lossy(bytes);
    let indexing = |list: &[u8]| {
        fs::write(folder.path().join("list"), list).unwrap();
        let policy = Policy::load(&file).ok()?;
        // Longer than the list, so it cannot be in it.
        let unlisted = "x".repeat(bytes.len() + 1);
        assert_eq!(verdict(&policy, &unlisted).indexing(), Indexing::Allowed);
        Some(text.lines().map(|line| verdict(&policy, line).indexing()).collect::<Vec<_>>())
    };
    let outcome = indexing(bytes);
    if text.as_bytes() == bytes && !text.starts_with('\u{feff}') {
        let wide: Vec<_> =
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(indexing(&wide), outcome);
    }
});
