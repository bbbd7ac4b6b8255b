//! X-Robots-Tag as text: reading what an origin sent, and writing the form that survives folding.

use std::collections::BTreeSet;

use super::directive::{self, CHOICES, Directive, Flags, UNLIMITED};
use super::set::{Directives, TagSet};
use crate::robots::crawlers;

impl TagSet {
    /// What a response's X-Robots-Tag says.
    pub(crate) fn of(fields: &http::HeaderMap) -> Self {
        let lines = fields.get_all(super::X_ROBOTS_TAG).iter();
        Self::from_lines(lines.map(|line| String::from_utf8_lossy(line.as_bytes())))
    }

    /// Reads one source's header lines. What is not understood is kept as [`Directive::Other`].
    pub(crate) fn from_lines<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> Self {
        let mut said = Vec::new();
        for line in lines {
            said.extend(items(line.as_ref()).map(|(crawler, text)| {
                let directive =
                    Directive::parse(text).unwrap_or_else(|_| Directive::Other(text.to_owned()));
                (crawler.map(str::to_owned), directive)
            }));
        }
        Self::from_source(said)
    }

    /// The header's lines. Any hop may join them with commas, and parsers take the text before a
    /// colon for a crawler's name, so general flags come first and scoped lines last.
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let general = self.general.weakened_by();
        let mut for_anyone = general;
        for (name, directives) in &self.scoped {
            // Only Bing reads `nocache`, so another crawler's `noarchive` leaves it standing.
            let spared = if name == "bingbot" { Flags::empty() } else { Flags::NOCACHE };
            for_anyone |= directives.weakened_by() - spared;
        }
        write_lines(&self.general, for_anyone, "", &mut lines);
        for (name, directives) in &self.scoped {
            write_lines(
                directives,
                general | directives.weakened_by(),
                &format!("{name}: "),
                &mut lines,
            );
        }
        lines
    }
}

/// Each directive of one line, with the crawler it is for. A prefix lasts until the next one.
pub(crate) fn items(line: &str) -> impl Iterator<Item = (Option<&str>, &str)> {
    let mut crawler = None;
    let items = directive::split_list(line).map(move |item| match item.split_once(':') {
        Some((name, rest)) if is_prefix(name.trim(), rest) => {
            crawler = Some(name.trim()).filter(|name| !matches!(*name, "*" | ""));
            (crawler, rest.trim())
        }
        _ => (crawler, item),
    });
    items.filter(|(_, text)| !text.is_empty())
}

/// Tells `otherbot: noindex` from `max-audio-preview:5`. Taking the second for a crawler would
/// narrow every directive after it.
fn is_prefix(name: &str, rest: &str) -> bool {
    let name = name.to_ascii_lowercase();
    !directive::is_known(&name)
        && !name.starts_with("max-")
        && (directive::is_known(rest)
            || directive::is_foreign(rest.trim())
            || crawlers::known(&name).is_some()
            || ["bot", "spider", "crawler"].iter().any(|word| name.contains(word)))
}

fn write_lines(directives: &Directives, left_out: Flags, prefix: &str, lines: &mut Vec<String>) {
    let mut seen = BTreeSet::new();
    let others = directives.others.iter().filter(|other| seen.insert(other.to_ascii_lowercase()));
    let (valued, plain): (Vec<&str>, Vec<&str>) =
        others.map(String::as_str).partition(|other| other.contains(':'));
    let words: Vec<&str> =
        (directives.flags - left_out).words().map(|word| -> &str { word }).chain(plain).collect();
    let number = |limit: u64| if limit == UNLIMITED { "-1".to_owned() } else { limit.to_string() };
    let snippet = directives.max_snippet.filter(|_| !directives.flags.contains(Flags::NOSNIPPET));
    let [image_preview, ai_training, ai_grounding] = std::array::from_fn(|at| {
        let (name, words) = CHOICES[at];
        directives.choices[at].map(|word| format!("{prefix}{name}:{}", words[word]))
    });
    let known = [
        (!words.is_empty()).then(|| format!("{prefix}{}", words.join(", "))),
        snippet.map(|limit| format!("{prefix}max-snippet:{}", number(limit))),
        image_preview,
        directives
            .max_video_preview
            .map(|limit| format!("{prefix}max-video-preview:{}", number(limit))),
        directives.unavailable_after.map(|date| format!("{prefix}unavailable_after: {date}")),
        ai_grounding,
        ai_training,
    ];
    lines.extend(known.into_iter().flatten());
    lines.extend(valued.iter().map(|other| format!("{prefix}{other}")));
}
