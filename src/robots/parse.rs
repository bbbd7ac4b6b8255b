//! Reads a robots.txt as it is found in the wild, with the tolerance of Google's parser.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::file::{Group, RobotsTxt};
use super::pattern::Pattern;
use super::rules::{Rule, Rules};
use super::{LARGEST_FILE, crawlers};

/// Google reads this much of a line and drops the rest.
const LONGEST_LINE: usize = 16_663;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Key {
    UserAgent,
    Allow,
    Disallow,
    Sitemap,
    Other,
}

impl Key {
    /// Google goes by a key's start, and accepts some misspellings.
    pub(crate) fn of(name: &[u8]) -> Self {
        const STARTS: [(Key, &[&str]); 4] = [
            (Key::UserAgent, &["user-agent", "useragent", "user agent"]),
            (Key::Allow, &["allow"]),
            (
                Key::Disallow,
                &["disallow", "dissallow", "dissalow", "disalow", "diasllow", "disallaw"],
            ),
            (Key::Sitemap, &["sitemap", "site-map"]),
        ];
        let is_start = |start: &&str| {
            name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
        };
        STARTS
            .iter()
            .find(|(_, starts)| starts.iter().any(is_start))
            .map_or(Self::Other, |(key, _)| *key)
    }
}

/// A line that is neither blank nor only a comment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Record<'a> {
    /// Counted from 1.
    pub(crate) line: usize,
    pub(crate) key: Key,
    /// The key as written. Empty for a line with no key, which is then all in `value`.
    pub(crate) name: &'a [u8],
    pub(crate) value: &'a [u8],
}

/// Whether a file starts as markup does. No robots.txt or `_headers` line starts with `<`.
pub(crate) fn is_html(bytes: &[u8]) -> bool {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start().starts_with(b"<")
}

/// The lines within the part of a file that crawlers read.
pub(super) fn lines(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    let file = &file[..file.len().min(LARGEST_FILE)];
    // Even part of a byte order mark is skipped.
    let mark =
        file.iter().zip(b"\xEF\xBB\xBF").take_while(|(found, expected)| found == expected).count();
    let lines = file[mark..].split(|&byte| byte == b'\n');
    lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'))
}

pub(crate) fn records(file: &[u8]) -> impl Iterator<Item = Record<'_>> {
    lines(file).zip(1..).filter_map(|(text, line)| {
        let text = &text[..text.len().min(LONGEST_LINE)];
        let text = text[..memchr::memchr(b'#', text).unwrap_or(text.len())].trim_ascii();
        let (name, value) = split_record(text).unwrap_or((b"", text));
        (!text.is_empty()).then(|| Record { line, key: Key::of(name), name, value })
    })
}

/// Splits at the colon or, where that was forgotten, between exactly two words.
fn split_record(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let colon = memchr::memchr(b':', text);
    let separator = colon.or_else(|| memchr::memchr2(b' ', b'\t', text))?;
    let (name, value) = (text[..separator].trim_ascii(), text[separator + 1..].trim_ascii());
    (colon.is_some() || memchr::memchr2(b' ', b'\t', value).is_none()).then_some((name, value))
}

/// The names that a User-agent value addresses: the one Google reads, then the whole name where
/// that goes on with digits, dots or spaces (`AI2Bot`).
pub(crate) fn agent_names(value: &[u8]) -> Vec<String> {
    let value = String::from_utf8_lossy(value);
    if value.split_ascii_whitespace().next() == Some("*") {
        return vec!["*".to_owned()];
    }
    let whole = value.split(|c| !crawlers::is_name_character(c)).next().unwrap_or_default();
    let mut names = vec![crawlers::cut(whole).to_owned(), whole.trim_end().to_owned()];
    names.dedup();
    names.retain(|name| !name.is_empty());
    names
}

/// A run of User-agent lines and the records after it. Only a rule ends the run, so a group with
/// none flows into the next.
#[derive(Debug, Default)]
pub(crate) struct Block<'a> {
    pub(crate) agents: Vec<Record<'a>>,
    pub(crate) records: Vec<Record<'a>>,
}

/// A file's blocks. The first has no agents, and holds what comes before any User-agent line.
pub(crate) fn blocks(file: &[u8]) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    let mut block = Block::default();
    let mut run_has_ended = true;
    for record in records(file) {
        if record.key != Key::UserAgent {
            run_has_ended |= matches!(record.key, Key::Allow | Key::Disallow);
            block.records.push(record);
            continue;
        }
        if std::mem::take(&mut run_has_ended) {
            blocks.push(std::mem::take(&mut block));
        }
        block.agents.push(record);
    }
    blocks.push(block);
    blocks
}

impl Record<'_> {
    /// The rule that this line makes, with the line's number. An empty value makes none.
    pub(crate) fn rule(&self) -> Option<Rule<usize>> {
        (matches!(self.key, Key::Allow | Key::Disallow) && !self.value.is_empty()).then(|| Rule {
            allow: self.key == Key::Allow,
            pattern: Pattern::as_found(self.value),
            source: self.line,
        })
    }
}

impl RobotsTxt<usize> {
    /// The groups of a file that these crawlers could read.
    pub(crate) fn read_by(file: &[u8], names: &[&str]) -> Self {
        let groups = names.iter().flat_map(|name| crawlers::groups_of(name));
        let groups: foldhash::HashSet<_> = groups.map(str::to_ascii_lowercase).collect();
        Self::parse(file, |name| groups.contains(&name.to_ascii_lowercase()))
    }

    /// The rules of a file, for the crawler names that `wanted` accepts. A file can name thousands
    /// of crawlers over thousands of rules, so names that read the same blocks share their rules.
    pub(crate) fn parse(file: &[u8], wanted: impl Fn(&str) -> bool) -> Self {
        let blocks = blocks(file);
        let mut named = BTreeMap::<String, (String, Vec<usize>)>::new();
        for (at, block) in blocks.iter().enumerate() {
            for name in block
                .agents
                .iter()
                .flat_map(|agent| agent_names(agent.value))
                .filter(|name| wanted(name))
            {
                let (_, read) =
                    named.entry(name.to_ascii_lowercase()).or_insert((name, Vec::new()));
                read.extend((read.last() != Some(&at)).then_some(at));
            }
        }
        let mut built = HashMap::default();
        let groups = named.into_values().map(|(name, read)| {
            let rules = built.entry(read).or_insert_with_key(|read| {
                Arc::new(Rules::new(
                    read.iter()
                        .flat_map(|&at| &blocks[at].records)
                        .filter_map(Record::rule)
                        .collect(),
                ))
            });
            Group { name, rules: Arc::clone(rules), lines: Vec::new(), stands_alone: false }
        });
        Self::new(groups.collect(), Vec::new())
    }
}
