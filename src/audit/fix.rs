//! The policy lines that put a finding right.

use url::Url;

use super::client;
use super::robots::Ban;
use crate::import::write::{list, string};
use crate::pattern::path::CleanPath;
use crate::robots::pattern::Pattern;

/// What a policy can do about a finding.
#[derive(Debug, Clone, Default)]
pub(super) enum Remedy {
    /// The fault is in the site's own files.
    #[default]
    None,
    Lift(Ban),
    DropOriginTags,
    MustIndex {
        is_header: bool,
    },
    /// The one that was meant.
    Directive(String),
    Canonical,
    ServeRobots,
}

impl Remedy {
    /// The lines for the site named `site`, covering `urls`.
    pub(super) fn lines(&self, site: &str, urls: &[&Url]) -> Option<String> {
        const DROP: &str = "origin_tags = \"drop\"";
        let is_bare = site.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        let site = format!(
            "site.{}",
            if is_bare { site.into() } else { toml::Value::from(site).to_string() }
        );
        let paths = || urls.iter().map(|url| CleanPath::new(url.path()).encoded());
        let mut lines = match self {
            Self::None => return None,
            Self::Lift(ban) => lift(&site, ban, urls),
            Self::DropOriginTags => vec![format!("[{site}]"), DROP.to_owned()],
            Self::MustIndex { is_header } => vec![
                format!("[{site}]"),
                list("must_index", &["/".to_owned()]),
                if *is_header { DROP.to_owned() } else { String::new() },
            ],
            Self::Directive(meant) => {
                // A glob that ends in a slash would be the whole folder.
                let globs: Vec<_> = paths()
                    .map(|it| if it.ends_with('/') { it + "$" } else { it.replace('$', "%24") })
                    .collect();
                vec![format!("[[{site}.tag]]"), list("paths", &globs), string("directives", meant)]
            }
            Self::Canonical => {
                let (url, path) = urls.first().zip(paths().next())?;
                let own = format!("{}{path}", url.origin().ascii_serialization());
                let to = string("to", &own) + "  # or the page that it is a copy of";
                vec![format!("[[{site}.canonical]]"), string("from", &path), to]
            }
            Self::ServeRobots => {
                vec![
                    format!("[{site}]"),
                    "origin_robots = \"drop\"  # the site's own cannot be used".to_owned(),
                    format!("[[{site}.robots]]"),
                    "# Its `disallow` takes the bans, if any.".to_owned(),
                ]
            }
        };
        lines.retain(|line| !line.is_empty());
        Some(lines.join("\n"))
    }
}

/// Allows for just these URLs, where each would win and still leave the ban something to ban.
fn lift(site: &str, ban: &Ban, urls: &[&Url]) -> Vec<String> {
    let allows: Vec<_> = urls.iter().map(|url| format!("{}$", client::target(url))).collect();
    let wins = |allow: &String| {
        allow.len() >= ban.pattern.len() && *allow != ban.pattern && Pattern::parse(allow).is_ok()
    };
    let crawlers = if ban.group == "*" { String::new() } else { string("crawlers", &ban.group) };
    let keep = [format!("[{site}]"), "origin_robots = \"keep\"".to_owned()];
    match allows.iter().all(wins) {
        true => keep
            .into_iter()
            .chain([format!("[[{site}.robots]]"), crawlers, list("allow", &allows)])
            .collect(),
        false => vec![format!(
            "# Take {} out of robots.txt, or out of the policy's `disallow`.",
            toml::Value::from(ban.pattern.as_str())
        )],
    }
}
