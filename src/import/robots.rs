//! A robots.txt as `robots` entries: one for each set of crawlers that Google gives the same rules.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::Unusable;
use super::notes::Notes;
use super::patterns::{self, Lists};
use crate::pattern::mistake::nearest;
use crate::pattern::path::Address;
use crate::robots::parse::{self, Block, Key, Record};
use crate::robots::{LARGEST_FILE, crawlers};

/// Records that are about the whole site, wherever they stand.
const SITE_WIDE: [&str; 2] = ["host", "clean-param"];
/// Directives that Google stopped reading in robots.txt in 2019.
const RETIRED: [&str; 3] = ["noindex", "nofollow", "noarchive"];
/// Bounds the work where thousands of crawlers each share a long group and have one of their own.
const MOST_MERGED_BYTES: usize = 8 * LARGEST_FILE;

#[derive(Debug, Default)]
pub(super) struct RobotsDraft {
    /// The one for `*` comes first.
    pub(super) groups: Vec<Group>,
    pub(super) sitemaps: Vec<String>,
    pub(super) lines: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Group {
    pub(super) crawlers: Vec<String>,
    pub(super) lists: Rc<Lists>,
    pub(super) extras: Extras,
    /// It needs `inherit = false`.
    pub(super) stands_alone: bool,
}

/// A group's records other than its rules.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Extras {
    pub(super) delay_milliseconds: Option<u32>,
    pub(super) lines: Vec<String>,
}

/// User-agent lines with nothing between them. Google joins a block's runs, but a Crawl-delay is
/// for crawlers that do not, so it stays with its own.
struct Run {
    block: usize,
    names: Vec<String>,
    extras: Extras,
}

impl RobotsDraft {
    pub(super) fn read(file: &[u8], notes: &mut Notes) -> Result<Self, Unusable> {
        if let Some(last) = parse::records(file).last().filter(|_| file.len() > LARGEST_FILE) {
            notes.mistake(
                last.line,
                "crawlers stop reading here, at 500 KiB, so the rest has no effect; ban whole folders to make room",
            );
        }
        let blocks = parse::blocks(file);
        let mut robots = Self::default();
        let mut runs = Vec::new();
        for (position, block) in blocks.iter().enumerate() {
            runs.extend(robots.read_block(position, block, notes));
        }
        keep_first(&mut robots.sitemaps);
        keep_first(&mut robots.lines);
        robots.groups = groups(&blocks, &runs, notes)?;
        Ok(robots)
    }

    fn read_block(&mut self, position: usize, block: &Block<'_>, notes: &mut Notes) -> Vec<Run> {
        let mut records: Vec<_> = block.agents.iter().chain(&block.records).collect();
        records.sort_by_key(|record| record.line);
        let mut runs: Vec<Run> = Vec::new();
        let mut is_in_run = false;
        note_star_running_on(block, notes);
        for record in records {
            note_spelling(record, notes);
            match record.key {
                Key::UserAgent => {
                    if !std::mem::replace(&mut is_in_run, true) {
                        if let Some(name) = runs.last().and_then(|run| run.names.first()) {
                            notes.mistake(record.line, format!(
                                "the group for `{name}` above has no Allow or Disallow, so Google gives it this group's rules too; if that is not meant, give it an empty `Disallow:` of its own"
                            ));
                        }
                        let extras = Extras::default();
                        runs.push(Run { block: position, names: Vec::new(), extras });
                    }
                    if let Some(run) = runs.last_mut() {
                        run.names.extend(crawler(record, notes));
                    }
                }
                Key::Allow | Key::Disallow if runs.is_empty() => notes.mistake(
                    record.line,
                    format!("`{}` has no effect before the first User-agent line; it was probably meant for `*`", shown(record)),
                ),
                Key::Allow | Key::Disallow => {}
                Key::Sitemap => self.sitemaps.extend(sitemap(record, notes)),
                Key::Other => {
                    is_in_run = false;
                    self.read_other(record, runs.last_mut().map(|run| &mut run.extras), notes);
                }
            }
        }
        runs
    }

    fn read_other(&mut self, record: &Record<'_>, group: Option<&mut Extras>, notes: &mut Notes) {
        let name = String::from_utf8_lossy(record.name).to_ascii_lowercase();
        let (value, line) = (String::from_utf8_lossy(record.value), shown(record));
        let is_record = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            && !name.is_empty()
            && !value.is_empty()
            && !value.starts_with("//")
            && patterns::is_plain(&value);
        let keys = ["User-agent", "Allow", "Disallow", "Sitemap", "Crawl-delay"];
        match (nearest(&name, keys.into_iter()), group) {
            (Some(meant), _) if !meant.eq_ignore_ascii_case(&name) => notes.mistake(
                record.line,
                format!("`{line}` has no effect; `{meant}` was probably meant"),
            ),
            _ if RETIRED.contains(&name.as_str()) => notes.mistake(
                record.line,
                format!("`{line}` has no effect in robots.txt; a tag entry with `directives = \"{name}\"` does what was meant"),
            ),
            _ if !is_record => notes.remark(
                record.line,
                format!("`{line}` is not a `Name: value` line, so it is left out; a comment starts with `#`"),
            ),
            (_, group) if SITE_WIDE.contains(&&*name) || name == "license" && group.is_none() => {
                self.lines.push(line);
            }
            (_, None) => notes.remark(
                record.line,
                format!("`{line}` is in no group, so it is left out; it was probably meant for `*`"),
            ),
            (None, Some(group)) => group.lines.push(line),
            (Some(_), Some(group)) => {
                match value.parse::<f64>().ok().filter(|it| (0.0..=86_400.0).contains(it)) {
                    Some(seconds) => {
                        let delay = Some((seconds * 1000.0).round() as u32);
                        group.delay_milliseconds = group.delay_milliseconds.max(delay);
                    }
                    None => notes.remark(
                        record.line,
                        format!("`{line}` is not a number of seconds up to a day, so it is left out; write it like `crawl_delay = 10`"),
                    ),
                }
            }
        }
    }
}

/// A `*` with no rule of its own, above another crawler's `Disallow: /`, bans everyone: blank lines,
/// comments and Sitemap lines end no group.
fn note_star_running_on(block: &Block<'_>, notes: &mut Notes) {
    let is_star = |agent: &Record<'_>| parse::agent_names(agent.value) == ["*"];
    let is_full_ban =
        |it: &Record<'_>| it.key == Key::Disallow && matches!(it.value, b"/" | b"/*" | b"*");
    if let Some([star, _]) =
        block.agents.array_windows().find(|[it, next]| is_star(it) && !is_star(next))
        && let Some(ban) = block.records.iter().find(|it| is_full_ban(it))
    {
        notes.mistake(star.line, format!(
            "the group for `*` runs on into `{}` on line {}, which bans every crawler from everything; if that is not meant, give it an empty `Disallow:` of its own",
            shown(ban), ban.line
        ));
    }
}

/// Gathers each crawler's runs, and joins the crawlers that are told the same.
fn groups(blocks: &[Block<'_>], runs: &[Run], notes: &mut Notes) -> Result<Vec<Group>, Unusable> {
    // A generated robots.txt needs an entry for `*`, and an empty one says what none did.
    let mut named: Vec<(&str, Vec<&Run>)> = vec![("*", Vec::new())];
    let mut positions: HashMap<String, usize> = [("*".to_owned(), 0)].into_iter().collect();
    for run in runs {
        let mut seen = HashSet::default();
        for name in run.names.iter().filter(|name| seen.insert(name.to_ascii_lowercase())) {
            let at = *positions.entry(name.to_ascii_lowercase()).or_insert(named.len());
            named.resize_with(named.len().max(at + 1), || (name, Vec::new()));
            named[at].1.push(run);
        }
    }
    let mut groups: Vec<Group> = Vec::new();
    let (mut by_blocks, mut distinct) = (HashMap::default(), HashSet::default());
    let mut alike = HashMap::default();
    let mut size = 0;
    for (name, runs) in named {
        let mut own: Vec<usize> = runs.iter().map(|run| run.block).collect();
        own.dedup();
        let lists = Rc::clone(by_blocks.entry(own).or_insert_with_key(|own| {
            let records: Vec<_> = own.iter().flat_map(|&at| &blocks[at].records).collect();
            size += records.iter().map(|it| it.name.len() + it.value.len()).sum::<usize>();
            let lists = Rc::new(patterns::lists(&records, notes));
            distinct.insert(Rc::clone(&lists));
            distinct.get(&lists).cloned().unwrap_or(lists)
        }));
        let mut extras = Extras {
            delay_milliseconds: runs.iter().filter_map(|run| run.extras.delay_milliseconds).max(),
            lines: runs.iter().flat_map(|run| &run.extras.lines).cloned().collect(),
        };
        size += extras.lines.iter().map(String::len).sum::<usize>();
        if size > MOST_MERGED_BYTES {
            return Err(Unusable::TooLarge);
        }
        keep_first(&mut extras.lines);
        let at = *alike.entry((Rc::as_ptr(&lists), extras.clone())).or_insert(groups.len());
        if at == groups.len() {
            groups.push(Group { crawlers: Vec::new(), lists, extras, stands_alone: false });
        }
        groups[at].crawlers.push(name.to_owned());
    }
    Ok(groups)
}

/// The name to write for a User-agent line: whole, unless Google cuts it to a known crawler's.
fn crawler(record: &Record<'_>, notes: &mut Notes) -> Option<String> {
    let value = String::from_utf8_lossy(record.value);
    let mut names = parse::agent_names(record.value).into_iter().rev();
    let Some(name) = names.find(|name| crawlers::expand(name).is_ok()) else {
        let text = format!("`{}` names no crawler; write one name, or `*` alone", shown(record));
        notes.mistake(record.line, text);
        return None;
    };
    let rest = value.strip_prefix(&name).unwrap_or_default();
    if rest.starts_with(['/', '*']) {
        notes.remark(record.line, format!("`{value}` is written `{name}`, as Google reads it"));
    } else if let Some(mistake) = crawlers::expand(&value).err().filter(|_| !rest.is_empty()) {
        let text =
            format!("Google reads `{value}` as `{name}`; for anything else, {}", mistake.fix);
        notes.mistake(record.line, text);
    }
    Some(name)
}

fn sitemap(record: &Record<'_>, notes: &mut Notes) -> Option<String> {
    let value = String::from_utf8_lossy(record.value);
    let is_whole = Address::parse(&value).is_some_and(|address| address.host.is_some());
    let url = url::Url::parse(&value).ok().filter(|_| is_whole);
    if url.is_none() {
        notes.mistake(record.line, format!(
            "`{}` has no effect, as crawlers need a whole URL; a policy takes a path in `sitemaps` once the site has a `url`",
            shown(record)
        ));
    }
    url.map(String::from)
}

/// Google forgives a misspelt key, and other crawlers may not.
fn note_spelling(record: &Record<'_>, notes: &mut Notes) {
    let key = match record.key {
        Key::UserAgent => "User-agent",
        Key::Allow => "Allow",
        Key::Disallow => "Disallow",
        Key::Sitemap => "Sitemap",
        Key::Other => return,
    };
    if !record.name.eq_ignore_ascii_case(key.as_bytes()) {
        let name = String::from_utf8_lossy(record.name);
        notes.remark(record.line, format!("`{name}` is written `{key}`, as Google reads it"));
    }
}

pub(super) fn shown(record: &Record<'_>) -> String {
    let colon: &[u8] = if record.name.is_empty() { b"" } else { b": " };
    String::from_utf8_lossy(&[record.name, colon, record.value].concat()).trim_end().to_owned()
}

/// Drops repeats, and keeps the order.
pub(super) fn keep_first(items: &mut Vec<String>) {
    let mut seen = HashSet::default();
    items.retain(|item| seen.insert(item.clone()));
}
