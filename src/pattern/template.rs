//! Paths with `{name}` and `{name...}` in them: a `from` that captures, and a `to` that is filled in.

use std::ops::Range;

use memchr::{memchr, memmem};
use percent_encoding::percent_decode_str;
use smallvec::{SmallVec, smallvec};

use super::mistake::Mistake;
use super::path::{self, Address, CleanPath};

const LONGEST: usize = 2048;

#[derive(Debug, Clone, PartialEq, Eq)]
enum Part {
    Text(String),
    Variable { name: String, deep: bool },
}

/// What a variable matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// Some text within one segment.
    Name,
    /// Some text, with any slashes in it.
    Text,
    /// Whole segments, each with the slash before it, or none: `/a/{rest...}` matches `/a`.
    Segments,
}

/// A `from`: matches whole paths and captures their variable parts.
#[derive(Debug)]
pub(crate) struct PathTemplate {
    /// The decoded text around the variables, so one more than there are variables.
    literals: Vec<Vec<u8>>,
    variables: Vec<(String, Reach)>,
}

/// Where in a path each variable matched.
type Captures = SmallVec<[Range<usize>; 4]>;

impl PathTemplate {
    pub(crate) fn parse(text: &str) -> Result<Self, Mistake> {
        if !text.starts_with('/') || text.contains(['*', '?', '#']) || text.contains("//") {
            return Err(Mistake::new(
                format!("`{text}` is not a path with variables"),
                "start with `/`, and write `{name}` for part of a segment or `{name...}` for several, as in `/{page...}.md`",
            ));
        }
        let mut template = Self { literals: Vec::new(), variables: Vec::new() };
        for part in parts(text)? {
            match part {
                Part::Text(text) => template.literals.push(percent_decode_str(&text).collect()),
                Part::Variable { name, .. } if template.position(&name).is_some() => {
                    return Err(Mistake::new(
                        format!("`{{{name}}}` stands twice in `{text}`"),
                        "rename one",
                    ));
                }
                Part::Variable { name, deep } => {
                    template.variables.push((name, if deep { Reach::Text } else { Reach::Name }));
                }
            }
        }
        for at in 0..template.variables.len() {
            let (after, is_last) = (&template.literals[at + 1], at + 1 == template.variables.len());
            if template.variables[at].1 == Reach::Text
                && (after.starts_with(b"/") || after.is_empty() && is_last)
                && template.literals[at].pop_if(|last| *last == b'/').is_some()
            {
                template.variables[at].1 = Reach::Segments;
            }
        }
        Ok(template)
    }

    pub(crate) fn literals(&self) -> Vec<&[u8]> {
        self.literals.iter().map(Vec::as_slice).collect()
    }

    /// A path that matches, percent-encoded.
    pub(crate) fn sample(&self, filler: &str) -> String {
        let mut path = self.literals[0].clone();
        for ((_, reach), after) in self.variables.iter().zip(&self.literals[1..]) {
            path.extend((*reach == Reach::Segments).then_some(b'/'));
            path.extend([filler.as_bytes(), after].concat());
        }
        path::encode(&path)
    }

    /// What `to` becomes for `path`, if the path matches.
    pub(crate) fn rewrite(&self, path: &CleanPath, to: &UrlTemplate) -> Option<String> {
        let captures = self.captures(path.as_bytes())?;
        let mut url = to.start.clone();
        for (variable, after) in &to.rest {
            let mut text = &path.as_bytes()[captures[*variable].clone()];
            if self.variables[*variable].1 == Reach::Segments {
                text = text.strip_prefix(b"/").unwrap_or(text);
            }
            let ends_segment = after.is_empty() || after.starts_with('/');
            if text.is_empty() && !ends_segment {
                return None;
            }
            // The file `guide/index.md` is a twin of the page `/guide/`, not of `/guide/index/`.
            if self.literals[variable + 1].starts_with(b".")
                && matches!(after.as_str(), "" | "/")
                && let Some(folder) = text.strip_suffix(b"index")
                && folder.last().map_or(url.ends_with('/'), |last| *last == b'/')
            {
                text = folder;
            }
            for piece in [&path::encode(text), after] {
                url += if url.ends_with('/') { piece.trim_start_matches('/') } else { piece };
            }
        }
        Some(url)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.variables.iter().position(|(known, _)| known == name)
    }

    /// Each variable takes as much as it can, the first one first.
    fn captures(&self, path: &[u8]) -> Option<Captures> {
        if !path.starts_with(self.literals.first()?) || !path.ends_with(self.literals.last()?) {
            return None;
        }
        let mut captures: Captures = smallvec![0..path.len() + 1; self.variables.len()];
        self.capture(path, 0, self.literals[0].len(), &mut captures).then_some(captures)
    }

    /// Matches from variable `nth` on, which starts at `start`. A capture's end only ever moves
    /// back, so no end is tried twice and the time is linear in the path.
    fn capture(&self, path: &[u8], nth: usize, start: usize, captures: &mut Captures) -> bool {
        let Some((_, reach)) = self.variables.get(nth) else { return start == path.len() };
        let (after, shortest) = (&self.literals[nth + 1], usize::from(*reach != Reach::Segments));
        let Some(mut last) = captures[nth].end.checked_sub(1).filter(|last| *last >= start) else {
            return false;
        };
        match reach {
            Reach::Name => last = memchr(b'/', &path[start..last]).map_or(last, |at| start + at),
            Reach::Segments if path.get(start).is_some_and(|byte| *byte != b'/') => return false,
            Reach::Text | Reach::Segments => {}
        }
        while let Some(room) = path.get(start + shortest..path.len().min(last + after.len()))
            && let Some(end) = memmem::rfind(room, after).map(|at| start + shortest + at)
        {
            captures[nth] = start..end;
            if self.capture(path, nth + 1, end + after.len(), captures) {
                return true;
            }
            let Some(before) = end.checked_sub(1) else { return false };
            last = before;
        }
        captures[nth].end = captures[nth].end.min(start + shortest);
        false
    }
}

/// A `to`: an absolute URL, with a `from`'s variables in its path.
#[derive(Debug)]
pub(crate) struct UrlTemplate {
    start: String,
    /// Each variable's position in `from`, and the text after it.
    rest: Vec<(usize, String)>,
}

impl UrlTemplate {
    /// `text` must be absolute.
    pub(crate) fn parse(text: &str, from: &PathTemplate) -> Result<Self, Mistake> {
        let not_a_url = || {
            Mistake::new(
                format!("`{text}` is not a URL with a fixed host"),
                "write a path such as `/{page}/`, or `https://example.org/{page}/`",
            )
        };
        let host_start = text.find("://").ok_or_else(not_a_url)? + 3;
        let path_start =
            text[host_start..].find('/').map_or(text.len(), |slash| host_start + slash);
        let (site, path) = text.split_at(path_start);
        let is_plain = !site.contains(['{', '?', '#', '@']) && Address::parse(site).is_some();
        let site = url::Url::parse(site).ok().filter(|_| is_plain).ok_or_else(not_a_url)?;
        if path.contains(['?', '#']) {
            return Err(Mistake::new(
                format!("`{text}` holds a query or a fragment"),
                "a canonical is sent without either: remove it",
            ));
        }
        let mut template = Self { start: site.origin().ascii_serialization(), rest: Vec::new() };
        for part in parts(if path.is_empty() { "/" } else { path })? {
            match part {
                Part::Text(text) => {
                    let last =
                        template.rest.last_mut().map_or(&mut template.start, |(_, text)| text);
                    *last +=
                        &Address::parse(&format!("/{text}")).ok_or_else(not_a_url)?.target[1..];
                }
                Part::Variable { name, .. } => {
                    let position = from.position(&name).ok_or_else(|| {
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
}

/// Text and variables in turn, starting and ending with text.
fn parts(template: &str) -> Result<Vec<Part>, Mistake> {
    if template.len() > LONGEST {
        return Err(Mistake::new(
            format!("a canonical's path is limited to {LONGEST} bytes"),
            "shorten it",
        ));
    }
    let malformed = || {
        Mistake::new(
            format!("the braces in `{template}` do not hold a variable"),
            "write `{name}` or `{name...}`, with letters, digits and `_` in the name",
        )
    };
    let mut pieces = template.split('{');
    let mut parts = vec![Part::Text(pieces.next().unwrap_or_default().to_owned())];
    for piece in pieces {
        let (inside, text) = piece.split_once('}').ok_or_else(malformed)?;
        let shallow = inside.strip_suffix("...");
        let name = shallow.unwrap_or(inside).trim();
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return Err(malformed());
        }
        parts.push(Part::Variable { name: name.to_owned(), deep: shallow.is_some() });
        parts.push(Part::Text(text.to_owned()));
    }
    let is_stray = |part: &Part| matches!(part, Part::Text(text) if text.contains('}'));
    if parts.iter().any(is_stray) { Err(malformed()) } else { Ok(parts) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewrite(from: &str, to: &str, path: &str) -> Option<String> {
        let from = PathTemplate::parse(from).unwrap();
        let to = UrlTemplate::parse(&format!("https://a{to}"), &from).unwrap();
        Some(from.rewrite(&CleanPath::new(path), &to)?["https://a".len()..].to_owned())
    }

    #[test]
    fn folders_and_their_index_files_are_rewritten_as_pages() {
        for (from, to, path, expected) in [
            ("/{page...}.md", "/{page}/", "/guide/index.md", Some("/guide/")),
            ("/{page...}.md", "/{page}", "/index.md", Some("/")),
            ("/{page...}.md", "/{page}/", "/genindex.md", Some("/genindex/")),
            ("/{page...}.md", "/{page}.html", "/index.md", Some("/index.html")),
            ("/{page...}.md", "/{page}/", "/.md", None),
            ("/v2/{page...}", "/v3/{page}", "/v2/", Some("/v3/")),
            ("/v2/{page...}", "/v3/{page}/", "/v2", Some("/v3/")),
            ("/v2/{page...}", "/v3/{page}", "/v2/index", Some("/v3/index")),
            ("/v2/{page...}", "/v3/{page}.html", "/v2/", None),
            ("/v2/{page...}", "/v3/{page}", "/v22", None),
            ("/{folder...}/a.md", "/{folder}/", "/a.md", Some("/")),
        ] {
            assert_eq!(rewrite(from, to, path).as_deref(), expected, "{from} at {path}");
        }
    }

    #[test]
    fn captures_are_those_of_a_greedy_regular_expression() {
        let (mut rng, mut matches) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..800 {
            let piece = |nth| match rng.u8(..6) {
                0 => format!("{{v{nth}}}"),
                1 => format!("{{v{nth}...}}"),
                _ => (*rng.choice(["a", "b", "/a", "/", "ab"]).unwrap()).to_owned(),
            };
            let text = format!("/{}", (0..4).map(piece).collect::<String>());
            let Ok(template) = PathTemplate::parse(&text) else { continue };
            let groups = template.variables.iter().map(|(_, reach)| match reach {
                Reach::Name => "([^/]+)",
                Reach::Text => "(.+)",
                Reach::Segments => "((?:/.*)?)",
            });
            let source = template.literals.iter().zip(groups.chain(["$"]));
            let source: String =
                source.flat_map(|(text, group)| [str::from_utf8(text).unwrap(), group]).collect();
            let regex = regex::bytes::Regex::new(&format!("(?-u)^{source}")).unwrap();
            for _ in 0..60 {
                let rest = (0..rng.usize(..8)).map(|_| *rng.choice(b"aab/").unwrap());
                let path: Vec<u8> = std::iter::once(b'/').chain(rest).collect();
                let expected = regex.captures(&path);
                let expected =
                    expected.map(|all| all.iter().skip(1).flatten().map(|it| it.range()).collect());
                assert_eq!(template.captures(&path), expected, "{text} at {}", path.escape_ascii());
                matches += usize::from(expected.is_some());
            }
        }
        assert!(matches > 1000, "{matches}");
    }
}
