//! Paths with `{name}` and `{name...}` in them: a `from` that captures, and a `to` that is filled in.
//!
//! Canonicals, redirects and the hosting platforms' `:name` and `*` all run on this one matcher.

mod index;
mod to;
mod url;

use std::ops::Range;

use memchr::{memchr, memmem};
use percent_encoding::percent_decode_str;
use smallvec::{SmallVec, smallvec};

pub(crate) use self::index::TemplateIndex;
pub(crate) use self::to::UrlTemplate;
pub(crate) use self::url::{Asked, Conditions, UrlPattern};
use super::mistake::Mistake;
use super::path;

const LONGEST: usize = 2048;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Part {
    /// As written in a URL.
    Text(String),
    Variable(String, Reach),
}

/// What a variable matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Some text within one segment.
    Name,
    /// Some text, with any slashes in it.
    Text,
    /// The same, or nothing.
    Splat,
    /// The same, but a slash that it starts with is left out of the capture.
    Trimmed,
    /// Whole segments, each with the slash before it, or none: `/a/{rest...}` matches `/a`.
    Segments,
}

/// A `from`: matches whole paths and captures their variable parts.
#[derive(Debug, Clone)]
pub(crate) struct PathTemplate {
    /// The decoded text around the variables, so one more than there are variables.
    literals: SmallVec<[Vec<u8>; 1]>,
    variables: Vec<(String, Reach)>,
    ignores_final_slash: bool,
}

/// What one variable matched, decoded.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Capture<'a> {
    text: &'a [u8],
    /// An extension follows it.
    is_stem: bool,
}

pub(crate) type Captures<'a> = SmallVec<[Capture<'a>; 4]>;
/// Where in a path each variable matched.
type Ranges = SmallVec<[Range<usize>; 4]>;

impl PathTemplate {
    pub(crate) fn parse(text: &str) -> Result<Self, Mistake> {
        if !text.starts_with('/')
            || text.contains(['*', '?', '#'])
            || text.contains("//")
            || has_placeholder(text)
        {
            let fix = respelt(text).map(|it| format!("write `{it}`"));
            return Err(Mistake::new(
                format!("`{text}` is not a path with variables"),
                fix.as_deref().unwrap_or("start with `/`, and write `{name}` for part of a segment or `{name...}` for several, as in `/{page...}.md`"),
            ));
        }
        let template = Self::new(parts(text)?);
        let names: Vec<_> = template.names().collect();
        if let Some(twice) = (1..names.len()).find(|&at| names[..at].contains(&names[at])) {
            return Err(Mistake::new(
                format!("`{{{}}}` stands twice in `{text}`", names[twice]),
                "rename one",
            ));
        }
        Ok(template.with_optional_segments())
    }

    /// `parts` are text and variables in turn, starting and ending with text.
    pub(crate) fn new(parts: impl IntoIterator<Item = Part>) -> Self {
        let mut template =
            Self { literals: SmallVec::new(), variables: Vec::new(), ignores_final_slash: false };
        for part in parts {
            match part {
                Part::Text(text) => template.literals.push(percent_decode_str(&text).collect()),
                Part::Variable(name, reach) => template.variables.push((name, reach)),
            }
        }
        template
    }

    /// Lets each variable that stands for whole segments stand for none as well.
    pub(crate) fn with_optional_segments(mut self) -> Self {
        for at in 0..self.variables.len() {
            let (after, is_last) = (&self.literals[at + 1], at + 1 == self.variables.len());
            if self.variables[at].1 != Reach::Name
                && (after.starts_with(b"/") || after.is_empty() && is_last)
                && self.literals[at].pop_if(|last| *last == b'/').is_some()
            {
                self.variables[at].1 = Reach::Segments;
            }
        }
        self
    }

    pub(crate) fn ignoring_final_slash(mut self) -> Self {
        self.literals.last_mut().and_then(|text| text.pop_if(|last| *last == b'/'));
        Self { ignores_final_slash: true, ..self }
    }

    pub(crate) fn ignores_final_slash(&self) -> bool {
        self.ignores_final_slash
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(|(name, _)| name.as_str())
    }

    /// A path that matches, percent-encoded. Only a variable that crosses segments gets `deep`.
    pub(crate) fn sample(&self, filler: &str, deep: &str) -> String {
        let mut path = self.literals[0].clone();
        for ((_, reach), after) in self.variables.iter().zip(&self.literals[1..]) {
            path.extend((*reach == Reach::Segments).then_some(b'/'));
            path.extend(
                [if *reach == Reach::Name { filler } else { deep }.as_bytes(), after].concat(),
            );
        }
        if path.is_empty() { "/".to_owned() } else { path::encode(&path) }
    }

    /// As a policy writes it, for a `from` that ignores the final slash, each with how a `to` writes
    /// the variables. A splat that may be empty within a segment takes two: with it, and without.
    /// A trimmed one takes a third, with the slash that it leaves out.
    #[cfg(feature = "cli")]
    pub(crate) fn spellings(&self) -> Vec<(String, Vec<String>)> {
        /// Each such splat doubles their number.
        const MOST: usize = 16;
        let text = |it: &[u8]| path::encode(it).replace("/:", "/%3A").replace('*', "%2A");
        let mut spellings = vec![(text(&self.literals[0]), Vec::new())];
        let mut taken = foldhash::HashSet::default();
        for ((name, reach), after) in self.variables.iter().zip(&self.literals[1..]) {
            let (mut name, after) =
                (name.replace(|c: char| !c.is_alphanumeric(), "_"), text(after));
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            let mut without = spellings.clone();
            without.retain(|it| {
                matches!(reach, Reach::Splat | Reach::Trimmed)
                    && !it.0.ends_with('/')
                    && spellings.len() < MOST
            });
            if *reach == Reach::Trimmed {
                let slashed =
                    without.iter().map(|(from, known)| (format!("{from}/"), known.clone()));
                spellings.splice(..0, slashed);
            }
            for (from, variables) in &mut without {
                *from += &after;
                variables.push(String::new());
            }
            let slash = if *reach == Reach::Segments { "/" } else { "" };
            let dots = if *reach == Reach::Name { "" } else { "..." };
            for (from, variables) in &mut spellings {
                from.extend([slash, "{", &name, dots, "}", &after]);
                variables.push(format!("{{{name}}}"));
            }
            spellings.extend(without);
        }
        for (from, _) in &mut spellings {
            *from = format!("/{}", from.trim_matches('/'));
        }
        spellings
    }

    /// Each variable takes as much as it can, the first one first.
    pub(crate) fn captures<'a>(&self, path: &'a [u8]) -> Option<Captures<'a>> {
        let shorter = || path.strip_suffix(b"/").filter(|_| self.ignores_final_slash);
        let ranges = self.ranges(path).or_else(|| self.ranges(shorter()?))?;
        let captures = ranges.into_iter().enumerate().map(|(nth, range)| {
            let trims = matches!(self.variables[nth].1, Reach::Segments | Reach::Trimmed);
            let skipped = usize::from(trims && path[range.clone()].starts_with(b"/"));
            Capture {
                text: &path[range.start + skipped..range.end],
                is_stem: self.literals[nth + 1].starts_with(b"."),
            }
        });
        Some(captures.collect())
    }

    fn ranges(&self, path: &[u8]) -> Option<Ranges> {
        if !path.starts_with(self.literals.first()?) || !path.ends_with(self.literals.last()?) {
            return None;
        }
        let mut ranges: Ranges = smallvec![0..path.len() + 1; self.variables.len()];
        self.capture(path, 0, self.literals[0].len(), &mut ranges).then_some(ranges)
    }

    /// Matches from variable `nth` on, which starts at `start`. A capture's end only ever moves
    /// back, so no end is tried twice and the time is linear in the path.
    fn capture(&self, path: &[u8], nth: usize, start: usize, captures: &mut Ranges) -> bool {
        let Some((_, reach)) = self.variables.get(nth) else { return start == path.len() };
        let (after, shortest) =
            (&self.literals[nth + 1], usize::from(matches!(reach, Reach::Name | Reach::Text)));
        let Some(mut last) = captures[nth].end.checked_sub(1).filter(|last| *last >= start) else {
            return false;
        };
        match reach {
            Reach::Name => last = memchr(b'/', &path[start..last]).map_or(last, |at| start + at),
            Reach::Segments if path.get(start).is_some_and(|byte| *byte != b'/') => return false,
            Reach::Text | Reach::Splat | Reach::Trimmed | Reach::Segments => {}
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

/// Whether a segment is a platform's `:name`.
pub(crate) fn has_placeholder(path: &str) -> bool {
    path.split("/:").skip(1).any(|it| it.starts_with(char::is_alphabetic))
}

/// A platform's `/:name/*` as a `from`, where nothing else is wrong with it.
fn respelt(text: &str) -> Option<String> {
    let segments = text.split('/').map(|segment| match segment.strip_prefix(':') {
        Some(name) => format!("{{{name}}}"),
        None if segment == "*" => "{rest...}".to_owned(),
        None => segment.to_owned(),
    });
    Some(segments.collect::<Vec<_>>().join("/"))
        .filter(|it| it != text && PathTemplate::parse(it).is_ok())
}

/// Text and variables in turn, starting and ending with text.
fn parts(template: &str) -> Result<Vec<Part>, Mistake> {
    if template.len() > LONGEST {
        return Err(Mistake::new(
            format!("a `from` or `to` is limited to {LONGEST} bytes"),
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
        parts.push(Part::Variable(
            name.to_owned(),
            if shallow.is_some() { Reach::Text } else { Reach::Name },
        ));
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
        let to = UrlTemplate::parse(to, &from).unwrap();
        to.fill(&from.captures(path::CleanPath::new(path).as_bytes())?)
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
                Reach::Splat | Reach::Trimmed => "(.*)",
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
                assert_eq!(template.ranges(&path), expected, "{text} at {}", path.escape_ascii());
                matches += usize::from(expected.is_some());
            }
        }
        assert!(matches > 1000, "{matches}");
    }
}
