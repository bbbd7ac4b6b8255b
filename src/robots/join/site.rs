//! The site's own file: which lines each crawler reads, and its text with some groups taken out.

use foldhash::{HashMap, HashSet};

use crate::robots::crawlers;
use crate::robots::parse::{self, Key, Record};
use crate::robots::rules::Rule;

/// User-agent lines that follow one another, and the records below them.
#[derive(Debug, Default)]
struct Run<'a> {
    agents: Vec<Record<'a>>,
    records: Vec<Record<'a>>,
    /// The run whose rules it reads: the next one that has any.
    reads: usize,
}

#[derive(Debug)]
pub(super) struct SiteFile<'a> {
    bytes: &'a [u8],
    /// The first has no agents.
    runs: Vec<Run<'a>>,
    /// The runs that address each name, in lower case.
    named: HashMap<String, Vec<usize>>,
}

/// What becomes of the site's lines.
#[derive(Debug, Default)]
pub(super) struct Edits {
    /// The names, in lower case, whose groups are written anew.
    pub(super) replaced: HashSet<String>,
    /// By such a name, the other crawlers that are to read its group too.
    pub(super) joining: HashMap<String, Vec<String>>,
    pub(super) drops_sitemaps: bool,
    /// Leaves out all that crawlers skip.
    pub(super) is_compact: bool,
}

impl<'a> SiteFile<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Self {
        let mut runs = vec![Run::default()];
        for record in parse::records(bytes) {
            let is_agent = record.key == Key::UserAgent;
            if is_agent
                && runs.last().is_some_and(|run| run.agents.is_empty() || !run.records.is_empty())
            {
                runs.push(Run::default());
            }
            runs.last_mut().into_iter().for_each(|run| {
                if is_agent { run.agents.push(record) } else { run.records.push(record) }
            });
        }
        let (mut named, mut reads) = (HashMap::<_, Vec<_>>::default(), runs.len() - 1);
        for (at, run) in runs.iter_mut().enumerate().rev() {
            if run.records.iter().any(is_rule) {
                reads = at;
            }
            run.reads = reads;
            for name in run.agents.iter().flat_map(|agent| parse::agent_names(agent.value)) {
                named.entry(name.to_ascii_lowercase()).or_default().push(at);
            }
        }
        named.values_mut().for_each(|runs| runs.reverse());
        Self { bytes, runs, named }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        self.runs.iter().flat_map(|run| &run.agents).filter_map(name_of)
    }

    /// The runs that address a name. Empty if it has no group.
    pub(super) fn group(&self, name: &str) -> &[usize] {
        self.named.get(&name.to_ascii_lowercase()).map_or(&[], Vec::as_slice)
    }

    /// Each with its line's number.
    pub(super) fn rules(&self, group: &[usize]) -> Vec<Rule<usize>> {
        let mut read: Vec<_> = group.iter().map(|&at| self.runs[at].reads).collect();
        read.dedup();
        read.into_iter().flat_map(|at| &self.runs[at].records).filter_map(Record::rule).collect()
    }

    /// Such as `Crawl-delay: 5`. Those who read these go by the run, and not by Google's groups.
    pub(super) fn other_lines(&self, group: &[usize]) -> impl Iterator<Item = String> {
        let records = group.iter().flat_map(|&at| &self.runs[at].records);
        records.filter(|it| it.key == Key::Other && !it.name.is_empty()).map(spelt)
    }

    /// Every line that is neither a User-agent line nor a rule.
    pub(super) fn all_other_lines(&self) -> impl Iterator<Item = (Key, String)> {
        self.runs
            .iter()
            .flat_map(|run| &run.records)
            .filter(|it| !is_rule(it))
            .map(|it| (it.key, spelt(it)))
    }

    /// The text above the first group, and the rest. New groups go between them: after the last
    /// they could merge with it, or lie past where crawlers stop reading.
    pub(super) fn edited(&self, edits: &Edits) -> [Vec<u8>; 2] {
        let mut lines: Vec<Option<Vec<u8>>> =
            parse::lines(self.bytes).map(|it| (!edits.is_compact).then(|| it.to_vec())).collect();
        // The end of the last line starts no other.
        lines.pop_if(|last| last.as_ref().is_some_and(Vec::is_empty));
        let mut is_read = vec![false; self.runs.len()];
        for (at, run) in self.runs.iter().enumerate() {
            let mut has_agent = at == 0;
            for agent in &run.agents {
                let name = name_of(agent).unwrap_or_default().to_ascii_lowercase();
                let own = (!edits.replaced.contains(&name))
                    .then(|| lines[agent.line - 1].take().unwrap_or_else(|| compact(agent)));
                let joining = edits.joining.get(&name).into_iter().flatten();
                let all: Vec<_> = own
                    .into_iter()
                    .chain(joining.map(|it| format!("User-agent:{it}").into_bytes()))
                    .collect();
                has_agent |= !all.is_empty();
                lines[agent.line - 1] = (!all.is_empty()).then(|| all.join(&b'\n'));
            }
            is_read[run.reads] |= has_agent && at > 0;
            for record in &run.records {
                let is_kept = match record.key {
                    Key::Sitemap => !edits.drops_sitemaps,
                    Key::Other => has_agent && !(edits.is_compact && record.name.is_empty()),
                    _ => is_read[at],
                };
                let line = &mut lines[record.line - 1];
                *line = is_kept.then(|| line.take().unwrap_or_else(|| compact(record)));
            }
        }
        let first = self.runs.get(1).map(|run| run.agents[0].line - 1);
        // An app's page in place of a missing file has no place in the result.
        if first.is_none() && (parse::is_html(self.bytes) || self.bytes.contains(&0)) {
            return Default::default();
        }
        let (above, rest) = lines.split_at(first.unwrap_or(0));
        [above, rest].map(|lines| {
            lines.iter().flatten().flat_map(|line| line.iter().chain(b"\n")).copied().collect()
        })
    }
}

/// The one name that a User-agent line is for. To Google, `Googlebot Image` is Googlebot.
fn name_of(agent: &Record<'_>) -> Option<String> {
    let mut names = parse::agent_names(agent.value);
    let known = names.iter().rposition(|name| crawlers::known(name).is_some());
    Some(names.swap_remove(known.or(names.len().checked_sub(1))?))
}

fn is_rule(record: &Record<'_>) -> bool {
    matches!(record.key, Key::Allow | Key::Disallow)
}

fn compact(record: &Record<'_>) -> Vec<u8> {
    [record.name, b":", record.value].concat()
}

fn spelt(record: &Record<'_>) -> String {
    String::from_utf8_lossy(&[record.name, b": ", record.value].concat()).into_owned()
}
