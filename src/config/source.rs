//! The text of a policy or list file, however it was saved.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

const BLOCK: usize = 256;

/// A range of bytes in a [`Source`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl From<std::ops::Range<usize>> for Span {
    fn from(range: std::ops::Range<usize>) -> Self {
        Self { start: range.start, end: range.end }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of {0} MiB")]
    TooLarge(u64),
    #[error("line {0} is not UTF-8")]
    Encoding(usize),
}

#[derive(Debug, Default)]
pub(crate) struct Source {
    /// The file's name, as messages show it.
    pub(crate) name: String,
    /// With no byte order mark, and LF for every line end.
    pub(crate) text: String,
    /// The number of line ends before each [`BLOCK`] of the text. A list of short lines would need
    /// as much again for every line's start.
    ends_before: Vec<u32>,
}

/// A place in a file, which can still be quoted after the policy has loaded.
#[derive(Clone)]
pub(crate) struct Cited {
    pub(crate) source: Arc<Source>,
    pub(crate) span: Span,
}

impl Cited {
    pub(crate) fn new(source: &Arc<Source>, span: Span) -> Self {
        Self { source: Arc::clone(source), span }
    }

    /// A whole line, counted from 1.
    pub(crate) fn line(source: &Arc<Source>, number: usize) -> Self {
        let block =
            source.ends_before.partition_point(|&ends| (ends as usize) < number).saturating_sub(1);
        let passed = source.ends_before.get(block).map_or(0, |&ends| ends as usize);
        let end = memchr::memchr_iter(b'\n', &source.text.as_bytes()[block * BLOCK..])
            .nth(number - 1 - passed);
        Self::new(
            source,
            source.line_span(end.map_or(source.text.len(), |end| block * BLOCK + end)),
        )
    }

    pub(crate) fn line_number(&self) -> usize {
        self.source.line(self.span.start)
    }
}

impl PartialEq for Cited {
    fn eq(&self, other: &Self) -> bool {
        self.span == other.span && Arc::ptr_eq(&self.source, &other.source)
    }
}

impl Eq for Cited {}

impl std::hash::Hash for Cited {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.span.hash(state);
    }
}

impl std::fmt::Display for Cited {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.source.name, self.line_number())
    }
}

/// Not the whole file.
impl std::fmt::Debug for Cited {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self}")
    }
}

impl Source {
    pub(crate) fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        let mut text: String = text.into();
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
        for line_end in ["\r\n", "\r"] {
            if text.contains(line_end) {
                text = text.replace(line_end, "\n");
            }
        }
        let ends_before = text.as_bytes().chunks(BLOCK).scan(0, |count, block| {
            Some(std::mem::replace(count, *count + line_ends(block) as u32))
        });
        Self { name: name.into(), ends_before: ends_before.collect(), text }
    }

    /// Reads UTF-8, or UTF-16 with a byte order mark.
    pub(crate) fn read(path: &Path, most_mib: u64) -> Result<Self, ReadError> {
        let bytes = read_limited(path, most_mib)?;
        // Most files are UTF-8, and need no copy.
        let (text, malformed) = String::from_utf8(bytes).map_or_else(
            |error| {
                let (text, _, malformed) = encoding_rs::UTF_8.decode(error.as_bytes());
                (text.into_owned(), malformed)
            },
            |text| (text, false),
        );
        let source = Self::new(path.display().to_string(), text);
        // A NUL is what UTF-16 without its mark looks like.
        let damage = source.text.find(if malformed { char::REPLACEMENT_CHARACTER } else { '\0' });
        match damage {
            Some(offset) => Err(ReadError::Encoding(source.line(offset))),
            None => Ok(source),
        }
    }

    /// The number of the line that holds `offset`, counted from 1.
    pub(crate) fn line(&self, offset: usize) -> usize {
        let offset = offset.min(self.text.len());
        let block = (offset / BLOCK).min(self.ends_before.len().saturating_sub(1));
        let before = self.ends_before.get(block).map_or(0, |&count| count as usize);
        1 + before + line_ends(&self.text.as_bytes()[block * BLOCK..offset])
    }

    /// The line that holds `offset`, without its end.
    pub(crate) fn line_span(&self, offset: usize) -> Span {
        let (before, after) = self.text.as_bytes().split_at(offset.min(self.text.len()));
        let start = memchr::memrchr(b'\n', before).map_or(0, |end| end + 1);
        let end = before.len() + memchr::memchr(b'\n', after).unwrap_or(after.len());
        Span { start, end }
    }

    /// The lines of a list, trimmed, without blank ones and comments. One after an entry needs a
    /// space behind its `#`, as `Report #3.pdf` is a name.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (Span, &str)> {
        let mut next_start = 0;
        self.text.lines().filter_map(move |line| {
            let line_start = next_start;
            next_start += line.len() + 1;
            // Joining files that each begin with a byte order mark leaves one inside.
            let entry = line.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            let start = line_start + line.len() - entry.len();
            let comment = entry.find(" # ").or_else(|| entry.find("\t#")).unwrap_or(entry.len());
            let entry = entry[..comment].trim_end();
            (!entry.is_empty() && !entry.starts_with('#'))
                .then(|| ((start..start + entry.len()).into(), entry))
        })
    }
}

fn line_ends(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

/// A file's bytes. One past the limit is refused before it is read, an endless one at the limit.
pub(crate) fn read_limited(path: &Path, most_mib: u64) -> Result<Vec<u8>, ReadError> {
    let most = most_mib << 20;
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut bytes = Vec::with_capacity(if length > most { 0 } else { length as usize + 1 });
    if length > most || file.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(ReadError::TooLarge(most_mib));
    }
    Ok(bytes)
}
