//! The commented policy that `crawlgate init` writes.

use super::survey::Survey;
use super::write::{list, string};
use super::{Ambiguous, Draft, Imported, Target};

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

const FALLBACK: &str = r#"
# A single-page app: index.html answers wherever there is no file.
[[site.main.redirect]]
from = "/{any...}"
to = "/index.html"
status = 200
only_if_missing = true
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

pub(crate) fn for_origin(draft: Draft, url: &str) -> Result<Imported, Ambiguous> {
    policy(draft, Target::Origin, &string("origin", url), ORIGIN_TAGS)
}

pub(crate) fn for_root(draft: Draft, root: &str, survey: &Survey) -> Result<Imported, Ambiguous> {
    let platform =
        survey.platform.as_ref().map(|(platform, _)| string("platform", platform.name()));
    let content = [string("root", root), platform.unwrap_or_default()].join("\n");
    let fallback = match survey.fallback.as_deref() {
        None => String::new(),
        Some([]) => FALLBACK.to_owned(),
        Some(except) => format!(
            "{FALLBACK}# This entry comes before `_redirects`, so it must leave that file's paths alone.\n{}",
            list("except", except)
        ),
    };
    policy(draft, Target::Root, &content, &fallback)
}

/// `more` follows the hints in the site's table.
fn policy(draft: Draft, target: Target, content: &str, more: &str) -> Result<Imported, Ambiguous> {
    let imported = draft.finish(None, target, content, &[HINTS, more].concat())?;
    Ok(Imported { policy: [HEAD, &imported.policy, EXAMPLES].concat(), ..imported })
}
