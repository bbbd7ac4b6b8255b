//! The commented policy that `crawlgate init` writes.

use super::{Ambiguous, Draft, Imported};
use crate::platform::Platform;

const HEAD: &str = r#"# crawlgate's policy. After an edit, `crawlgate check` finds mistakes, and
# `crawlgate explain /some/page` says what crawlers will make of a URL.

[server]
listen = ["127.0.0.1:8080"]

"#;

const HINTS: &str = r#"
# Pages that have to stay in search: a policy that hides one does not load.
# must_index = ["/"]
"#;

const ORIGIN_TAGS: &str = r#"
# The origin's own X-Robots-Tag is passed on. "drop" removes it, as a hosting platform's noindex needs.
origin_tags = "keep"
"#;

const EXAMPLES: &str = r#"
# Opt out of AI training, and stay in search. `crawlgate crawlers` lists the sets.
# [[site.main.robots]]
# crawlers = ["@ai-training"]
# disallow = ["/"]

# To take pages out of search, give them noindex and do not ban them: a crawler has to fetch a
# page to read its noindex.
# [[site.main.tag]]
# paths = ["/drafts/**"]
# directives = ["noindex"]

# The same by the type of the response, wherever the file is.
# [[site.main.tag]]
# types = ["pdf", "office"]
# directives = ["noindex"]
"#;

/// `key` is `origin` or `root`, and `value` its value.
pub(crate) fn policy(
    draft: Draft,
    platform: Option<Platform>,
    key: &str,
    value: &str,
) -> Result<Imported, Ambiguous> {
    let hints = [HINTS, if key == "origin" { ORIGIN_TAGS } else { "" }].concat();
    let imported = draft.finish(platform, &super::write::string(key, value), &hints)?;
    Ok(Imported { policy: [HEAD, &imported.policy, EXAMPLES].concat(), ..imported })
}
