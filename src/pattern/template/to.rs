//! A `to`: text with a `from`'s variables in it.

use percent_encoding::{AsciiSet, CONTROLS, percent_encode, utf8_percent_encode};

use super::{Capture, Part, PathTemplate, parts};
use crate::pattern::mistake::Mistake;
use crate::pattern::path::{self, Address};

/// What no URL holds raw. Browsers would read a backslash as a slash.
const NEVER_RAW: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'\\');
/// What would end a parameter's value.
const UNSAFE_IN_QUERY: &AsciiSet = &path::UNSAFE_IN_PATH.add(b'&').add(b'+').add(b'=');

/// Nothing that is filled in can change its host, or give a path one.
#[derive(Debug, Clone)]
pub(crate) struct UrlTemplate {
    start: String,
    /// Each variable's position in `from`, and the text after it.
    rest: Vec<(usize, String)>,
    /// Variables are filled in as a platform does it, with no thought for what they mean.
    is_verbatim: bool,
    /// Two slashes that meet are left so, except at the start of a path.
    doubles_slashes: bool,
}

impl UrlTemplate {
    /// A path or an absolute URL, with a query or fragment if wanted.
    pub(crate) fn parse(text: &str, from: &PathTemplate) -> Result<Self, Mistake> {
        let (site, rest) = split_site(text)?;
        let names: Vec<_> = from.names().collect();
        Self::new(site, parts(&rest)?, &names, NEVER_RAW)
    }

    /// The same as a platform writes it, with `:name` for each of `names`.
    pub(crate) fn with_placeholders(text: &str, names: &[&str]) -> Result<Self, Mistake> {
        let (site, rest) = split_site(text)?;
        Ok(Self {
            is_verbatim: true,
            ..Self::new(site, placeholders(&rest, names), names, NEVER_RAW)?
        })
    }

    /// A header's value, with `:name` for each of `names`.
    pub(crate) fn header_value(text: &str, names: &[&str]) -> Result<Self, Mistake> {
        Ok(Self {
            is_verbatim: true,
            ..Self::new(String::new(), placeholders(text, names), names, CONTROLS)?
        })
    }

    fn new(
        start: String,
        parts: Vec<Part>,
        names: &[&str],
        escaped: &'static AsciiSet,
    ) -> Result<Self, Mistake> {
        let mut template =
            Self { start, rest: Vec::new(), is_verbatim: false, doubles_slashes: false };
        for part in parts {
            match part {
                Part::Text(text) => {
                    let last =
                        template.rest.last_mut().map_or(&mut template.start, |(_, text)| text);
                    last.extend(utf8_percent_encode(&text, escaped));
                }
                Part::Variable(name, _) => {
                    let position =
                        names.iter().position(|known| *known == name).ok_or_else(|| {
                            Mistake::new(
                                format!("`{{{name}}}` is not in `from`"),
                                "use the names that `from` gives",
                            )
                        })?;
                    template.rest.push((position, String::new()));
                }
            }
        }
        Ok(template)
    }

    pub(crate) fn doubling_slashes(self, doubles_slashes: bool) -> Self {
        Self { doubles_slashes, ..self }
    }

    pub(crate) fn is_path(&self) -> bool {
        self.start.starts_with('/')
    }

    pub(crate) fn has_variables(&self) -> bool {
        !self.rest.is_empty()
    }

    /// As a policy writes it, with `variables` giving each variable's text by its position.
    #[cfg(feature = "cli")]
    pub(crate) fn spelling(&self, variables: &[String]) -> String {
        let escape = |text: &str| text.replace('{', "%7B").replace('}', "%7D");
        self.rest.iter().fold(escape(&self.start), |text, (position, after)| {
            let (variable, is_bare) = (&variables[*position], variables[*position].is_empty());
            let is_doubled = is_bare && text.ends_with('/') && !text.contains(['?', '#']);
            text + variable
                + &escape(if is_doubled { after.trim_start_matches('/') } else { after })
        })
    }

    /// `None` where an empty capture would leave half a name, as in `/.html`.
    pub(crate) fn fill(&self, captures: &[Capture<'_>]) -> Option<String> {
        let mut url = self.start.clone();
        for (variable, after) in &self.rest {
            let Capture { mut text, is_stem } = captures[*variable];
            if url.contains(['?', '#']) {
                url.extend(percent_encode(text, UNSAFE_IN_QUERY).chain([after.as_str()]));
                continue;
            }
            let after_path = &after[..after.find(['?', '#']).unwrap_or(after.len())];
            if !self.is_verbatim
                && text.is_empty()
                && !after_path.is_empty()
                && !after.starts_with('/')
            {
                return None;
            }
            // The file `guide/index.md` is a twin of the page `/guide/`, not of `/guide/index/`.
            if !self.is_verbatim
                && is_stem
                && matches!(after_path, "" | "/")
                && let Some(folder) = text.strip_suffix(b"index")
                && folder.last().map_or(url.ends_with('/'), |last| *last == b'/')
            {
                text = folder;
            }
            // Besides being untidy, a path that started with two slashes would name another host.
            for piece in [&path::encode(text), after] {
                let merges = if self.doubles_slashes { url == "/" } else { url.ends_with('/') };
                url += if merges { piece.trim_start_matches('/') } else { piece };
            }
        }
        Some(url)
    }
}

/// The scheme and host, if there are any, and the rest, which starts with one slash.
fn split_site(text: &str) -> Result<(String, String), Mistake> {
    if text.starts_with('/') && !text.starts_with("//") {
        return Ok((String::new(), text.to_owned()));
    }
    let host_start = text.find("://").map_or(0, |at| at + 3);
    let end = text[host_start..].find(['/', '?', '#']).map_or(text.len(), |at| host_start + at);
    let (site, rest) = text.split_at(end);
    let is_plain = !site.contains(['{', '@', '\\', '"', '`']) && Address::parse(site).is_some();
    let site = url::Url::parse(site).ok().filter(|_| is_plain).ok_or_else(|| {
        Mistake::new(
            format!("`{text}` is neither a path nor a URL with a fixed host"),
            "write a path such as `/new/`, or `https://example.org/new/`",
        )
    })?;
    Ok((
        site.origin().ascii_serialization(),
        format!("/{}", rest.strip_prefix('/').unwrap_or(rest)),
    ))
}

/// The first name that fits wins, so `:id` spoils a later `:id2`, as on both hosts.
/// Any other `:name` is text.
fn placeholders(text: &str, names: &[&str]) -> Vec<Part> {
    let mut pieces = text.split(':');
    let mut parts = vec![Part::Text(pieces.next().unwrap_or_default().to_owned())];
    for piece in pieces {
        let found = names.iter().find(|name| !name.is_empty() && piece.starts_with(**name));
        match found {
            Some(name) => parts.extend([
                Part::Variable((*name).to_owned(), super::Reach::Splat),
                Part::Text(piece[name.len()..].to_owned()),
            ]),
            None => parts.push(Part::Text(format!(":{piece}"))),
        }
    }
    parts
}
