//! What the fuzz targets share. From the repository's root, on the stable toolchain:
//!
//! ```text
//! cargo fuzz run -s none glob -- -dict=fuzz/words.dict -max_total_time=45
//! ```
//!
//! A target with several inputs reads one from each line, so that a failing case is plain text.

use crawlgate::{Policy, Verdict};

/// The first `N` lines. Missing ones are empty.
pub fn lines<const N: usize>(text: &str) -> [&str; N] {
    let mut lines = text.split('\n');
    std::array::from_fn(|_| lines.next().unwrap_or_default())
}

/// `text` as a TOML string.
pub fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// Googlebot's verdict under a policy with one site. The first slash of `path` is optional.
pub fn verdict<'a>(policy: &'a Policy, path: &str) -> Verdict<'a> {
    let path = format!("/{}", path.strip_prefix('/').unwrap_or(path));
    policy.verdict(&path, "Googlebot").expect("any path has a verdict")
}
