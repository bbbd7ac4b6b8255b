//! The glob language of `paths` and `except`: what the author wrote, read into shapes.

use percent_encoding::percent_decode_str;

use super::media;
use super::mistake::{Mistake, several_in_one};
use super::name::{self, Token};
use super::path::{self, Address};

const LONGEST: usize = 2048;
/// Braces multiply, so a short glob could otherwise ask for any amount of memory.
const MOST_ALTERNATIVES: usize = 1024;

/// One glob, with its braces expanded.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Glob {
    pub(crate) shapes: Vec<Shape>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub(crate) segments: Vec<Segment>,
    pub(crate) end: End,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Segment {
    /// `**`: any number of segments.
    Deep,
    Name(Vec<Token>),
}

/// What may follow a shape's last segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum End {
    /// Nothing: `/cv.html`.
    Exact,
    /// Also `/` and `/index.html`: `*.pdf`, `draft-*`.
    Named,
    /// Also `.html`: `/cv`.
    Page,
    /// The same as `Page`, written `/blog/$`.
    Listing,
    /// Anything below: `/docs/`.
    Subtree,
}

impl Glob {
    pub(crate) fn whole_site() -> Self {
        Self { shapes: vec![Shape { segments: Vec::new(), end: End::Subtree }] }
    }

    pub(crate) fn parse(text: &str) -> Result<Self, Mistake> {
        refuse_other_languages(text)?;
        let plain = expand_braces(text)?;
        let shapes = plain.iter().map(|plain| Shape::parse(plain, text));
        Ok(Self { shapes: shapes.collect::<Result<_, _>>()? })
    }

    /// What its alternatives after the first cost, in segments.
    pub(crate) fn added_by_braces(&self) -> usize {
        let cost = |segment: &Segment| match segment {
            Segment::Name(tokens) => name::cost(tokens),
            Segment::Deep => 1,
        };
        self.shapes[1..]
            .iter()
            .map(|shape| shape.segments.iter().map(cost).sum::<usize>().max(1))
            .sum()
    }

    /// For `/docs/*` and `/*.pdf`, which stop at one level: the glob that does not.
    pub(crate) fn deeper_spelling(text: &str) -> Option<String> {
        if text.ends_with("/*") {
            return Some(format!("{text}*"));
        }
        let name = text.strip_prefix('/')?;
        (name.starts_with("*.") && !name.contains('/')).then(|| name.to_owned())
    }
}

impl Shape {
    fn parse(plain: &str, written: &str) -> Result<Self, Mistake> {
        if [",/", " /", ",*.", " *."].iter().any(|joint| plain.contains(joint)) {
            return Err(several_in_one(written));
        }
        let listing = plain.strip_suffix("/$");
        let body = listing.unwrap_or(plain);
        let mut segments = Vec::new();
        if names(plain).nth(1).is_none() {
            segments.push(Segment::Deep);
        } else if !plain.starts_with('/') && !plain.starts_with("**/") {
            let meant = written.trim_start_matches("./");
            return Err(Mistake::new(
                format!("the glob `{written}` holds a slash but does not start with one"),
                format!("write `/{meant}` for the top of the site, or `/**/{meant}` for any depth"),
            ));
        }
        // Origins read an encoded slash as a separator, so rules do.
        let body = body.replace("%2F", "/").replace("%2f", "/");
        refuse_query(&body, listing.is_some(), written)?;
        for text in names(&body).filter(|text| !text.is_empty()) {
            let segment = match text {
                "**" if segments.last() == Some(&Segment::Deep) => continue,
                "**" => Segment::Deep,
                _ => Segment::Name(tokenize(text, written)?),
            };
            if matches!(segment.literal(), Some(b"." | b"..")) {
                return Err(Mistake::new(
                    format!("the glob `{written}` holds a dot segment, which no path keeps"),
                    "write the path that it resolves to",
                ));
            }
            segments.push(segment);
        }
        let end = match segments.last() {
            Some(Segment::Deep) if plain.is_empty() => {
                return Err(Mistake::new(
                    "an empty glob matches nothing",
                    "write `/` for the whole site",
                ));
            }
            _ if listing.is_some() => End::Listing,
            Some(Segment::Name(tokens)) if !body.ends_with('/') => End::after(tokens),
            _ => End::Subtree,
        };
        if end == End::Subtree && segments.last() == Some(&Segment::Deep) {
            segments.pop();
        }
        Ok(Self { segments, end })
    }
}

impl Segment {
    pub(crate) fn literal(&self) -> Option<&[u8]> {
        match self {
            Self::Name(tokens) if tokens.len() == 1 => tokens[0].literal(),
            _ => None,
        }
    }
}

impl End {
    fn after(name: &[Token]) -> Self {
        let extension = name.last().and_then(Token::literal).and_then(path::extension);
        match extension.map(<[u8]>::to_ascii_lowercase).as_deref() {
            Some(b"html" | b"htm") => Self::Exact,
            // `/lib.rs.html` is a page about the file `/lib.rs`, not another spelling of it.
            Some(extension) if name.len() > 1 || media::by_extension(extension).is_some() => {
                Self::Named
            }
            _ => Self::Page,
        }
    }
}

/// Reads a glob over one name, such as a query parameter's, into its alternatives.
pub(crate) fn parse_name(text: &str) -> Result<Vec<Vec<Token>>, Mistake> {
    expand_braces(text)?.iter().map(|plain| tokenize(plain, text)).collect()
}

/// Splits at each slash outside a class, so that `[!/]` stays whole.
fn names(glob: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(glob);
    std::iter::from_fn(move || {
        let text = rest?;
        let slash = find_unquoted(text, b'/');
        rest = slash.map(|slash| &text[slash + 1..]);
        Some(&text[..slash.unwrap_or(text.len())])
    })
}

/// Where `wanted` first stands outside a class, with no backslash before it.
fn find_unquoted(text: &str, wanted: u8) -> Option<usize> {
    let mut at = 0;
    loop {
        match *text.as_bytes().get(at)? {
            byte if byte == wanted => return Some(at),
            b'\\' if text.as_bytes().get(at + 1) != Some(&b'/') => at += 2,
            b'[' => at += class_length(&text[at..]).unwrap_or(1),
            _ => at += 1,
        }
    }
}

/// `/search?*` would miss `/search?q=x` and match `/search-tips`. A `?` that a folder's slash or a
/// file's extension follows is plainly the wildcard.
fn refuse_query(glob: &str, is_listing: bool, written: &str) -> Result<(), Mistake> {
    let last = names(glob).last().filter(|_| !is_listing).unwrap_or_default();
    let after_dots = last.rsplit('.').next().unwrap_or(last);
    let Some(mark) = find_unquoted(after_dots, b'?') else { return Ok(()) };
    let (path, query) = glob.split_at(glob.len() - after_dots.len() + mark);
    Err(query_in_glob(written, path, &query[1..], ", or `[!/]` for any one character"))
}

fn query_in_glob(written: &str, path: &str, query: &str, otherwise: &str) -> Mistake {
    let name = query.split(['=', '&', '$']).find(|name| !name.is_empty()).unwrap_or("*");
    let paths = match path {
        _ if path.trim_matches(['/', '*']).is_empty() && path != "/" => String::new(),
        _ if path.ends_with('/') => format!("`paths = \"{path}$\"` with "),
        _ => format!("`paths = \"{path}\"` with "),
    };
    Mistake::new(
        format!("the glob `{written}` reads like a query, but globs see only the path"),
        format!("write {paths}`query = \"{name}\"`{otherwise}"),
    )
}

/// URLs, robots.txt patterns and regular expressions would parse as globs and then match nothing.
fn refuse_other_languages(text: &str) -> Result<(), Mistake> {
    let refuse =
        |problem: &str, fix: String| Err(Mistake::new(format!("the glob `{text}` {problem}"), fix));
    if let Some(Address { host: Some(_), target, .. }) = Address::parse(text) {
        let path = path::split_target(&target).0;
        return refuse("is a full URL", format!("write `{path}`; `hosts` chooses the site"));
    }
    if let Some((path, query)) = text.split_once('?')
        && (query.contains(['=', '&']) || query == "$")
    {
        return Err(query_in_glob(text, path, query, ""));
    }
    if let Some(rest) = text.strip_prefix('^').filter(|rest| rest.starts_with('/')) {
        let meant = rest
            .trim_end_matches('$')
            .replace(r".*\.", "**/*.")
            .replace(".*", "**")
            .replace('\\', "");
        return refuse("reads like a regular expression", format!("write `{meant}`"));
    }
    if let Some(rest) = text.strip_prefix('!') {
        return refuse(
            "starts with `!`, which negates nothing",
            format!("put `{rest}` in `except`"),
        );
    }
    if text.strip_prefix('.').is_some_and(|it| media::by_extension(it.as_bytes()).is_some()) {
        return refuse("matches only a file of that very name", format!("write `*{text}`"));
    }
    if text
        .split('{')
        .skip(1)
        .filter_map(|it| it.split_once('}'))
        .any(|(it, _)| it.contains("..") && !it.contains(','))
    {
        return refuse(
            "has a range in braces",
            "write a class such as `[1-3]`, or `{1,2,3}`".to_owned(),
        );
    }
    if let Some(rest) = text.strip_suffix('$').filter(|rest| !rest.ends_with('/')) {
        let meant = rest.strip_prefix('/').filter(|name| name.starts_with("*.")).unwrap_or(rest);
        return refuse(
            "ends in robots.txt's `$`, but a glob always matches to the end",
            format!("write `{meant}`, or `%24` for a literal `$`"),
        );
    }
    if let Some((page, _)) = text.split_once('#') {
        return refuse(
            "holds a fragment, which clients never send",
            format!("write `{page}`, or `%23` for a literal `#`"),
        );
    }
    Ok(())
}

fn expand_braces(text: &str) -> Result<Vec<String>, Mistake> {
    if text.len() > LONGEST {
        return Err(Mistake::new(
            format!("a glob is limited to {LONGEST} bytes"),
            "split it into several",
        ));
    }
    let mut done = Vec::new();
    let mut pending = vec![text.to_owned()];
    while let Some(next) = pending.pop() {
        let marks = first_braces(&next).ok_or_else(|| {
            Mistake::new(
                format!("the braces in `{text}` do not pair up"),
                "write alternatives as `{a,b}`, and literal braces as `%7B` and `%7D`",
            )
        })?;
        let [open, .., close] = marks[..] else {
            done.push(next);
            continue;
        };
        let choices = marks.windows(2).rev().map(|pair| next[pair[0] + 1..pair[1]].trim());
        pending.extend(choices.map(|choice| [&next[..open], choice, &next[close + 1..]].concat()));
        if done.len() + pending.len() > MOST_ALTERNATIVES {
            return Err(Mistake::new(
                format!("the braces in `{text}` make more than {MOST_ALTERNATIVES} alternatives"),
                "use `*` or a class such as `[0-9]` for some of them",
            ));
        }
    }
    Ok(done)
}

/// Where the first `{`, its own commas and its `}` stand. `None` if they are unbalanced.
fn first_braces(text: &str) -> Option<Vec<usize>> {
    let mut marks = Vec::new();
    let mut depth = 0_usize;
    let mut at = 0;
    while let Some(byte) = text.as_bytes().get(at) {
        match byte {
            b'\\' => at += 1,
            b'[' => at += class_length(&text[at..]).map_or(0, |length| length - 1),
            b'{' | b',' => {
                depth += usize::from(*byte == b'{');
                marks.extend((depth == 1).then_some(at));
            }
            b'}' => {
                depth = depth.checked_sub(1)?;
                if depth == 0 {
                    marks.push(at);
                    break;
                }
            }
            _ => {}
        }
        at += 1;
    }
    (depth == 0).then_some(marks)
}

/// The length of the class that `text` starts with, brackets included.
fn class_length(text: &str) -> Option<usize> {
    let first_member = if text[1..].starts_with(['!', '^']) { 2 } else { 1 };
    let mut at = first_member;
    loop {
        match text.as_bytes().get(at..)? {
            [b'[', b':', ..] => at += text[at..].find(":]").map_or(1, |end| end + 2),
            [b']', ..] if at > first_member => return Some(at + 1),
            _ => at += 1,
        }
    }
}

fn tokenize(name: &str, written: &str) -> Result<Vec<Token>, Mistake> {
    let mut tokens = Vec::new();
    let mut rest = name;
    while let Some(first) = rest.chars().next() {
        let (token, length) = match first {
            '*' if rest.starts_with("**") => return Err(misplaced_double_star(name, written)),
            '*' => (Token::Any, 1),
            '?' => (Token::One, 1),
            '[' => {
                let length = class_length(rest).unwrap_or(rest.len());
                (Token::class(&rest[..length])?, length)
            }
            '\\' if rest[1..].starts_with(|c: char| c.is_ascii_punctuation()) => {
                (Token::Literal(rest[1..2].into()), 2)
            }
            '\\' => {
                return Err(Mistake::new(
                    format!("the backslash in `{written}` escapes nothing"),
                    "separate segments with `/`, and write a literal backslash as `%5C`",
                ));
            }
            _ => {
                let length = rest.find(['*', '?', '[', '\\']).unwrap_or(rest.len());
                (Token::Literal(percent_decode_str(&rest[..length]).collect()), length)
            }
        };
        rest = &rest[length..];
        match (tokens.last_mut(), token) {
            (Some(Token::Literal(text)), Token::Literal(more)) => text.extend(more),
            (_, token) => tokens.push(token),
        }
    }
    Ok(tokens)
}

fn misplaced_double_star(name: &str, written: &str) -> Mistake {
    let single: Vec<&str> = name.split('*').filter(|piece| !piece.is_empty()).collect();
    let meant = match (name.starts_with("**"), name.ends_with("**")) {
        (true, true) if single.is_empty() => "**".to_owned(),
        (true, _) => format!("**/{}", name.replace("**", "*")),
        (false, true) => format!("{}*/**", single.join("*")),
        (false, false) => name.replace("**", "*/**/*"),
    };
    Mistake::new(
        format!("in `{written}`, `**` is not a whole segment, so it would not cross slashes"),
        format!("write `{}`", written.replacen(name, &meant, 1)),
    )
}
