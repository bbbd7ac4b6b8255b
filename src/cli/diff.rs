//! `crawlgate diff`.

use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use super::{Output, Status, count, load};
use crate::config::document::LARGEST_LIST_MIB;
use crate::config::list;
use crate::config::source::{Source, Span};
use crate::pattern::mistake::printable;
use crate::pattern::path::Address;
use crate::policy::diff::{self, Change, Difference};
use crate::sitemap::Sitemap;

/// Of the examples that change in one way, this many are shown.
const EXAMPLES: usize = 10;
/// A whole set's crawlers are named by the first few.
const CRAWLERS: usize = 4;

#[derive(Debug, clap::Args)]
pub(super) struct Options {
    /// The policy before the change
    old: PathBuf,
    /// The policy after it
    new: PathBuf,
    /// Also compare the URLs or paths in this file: a list, a CSV export or a sitemap
    #[arg(long, value_name = "FILE")]
    urls: Option<PathBuf>,
    #[command(flatten)]
    origin: load::OriginRobots,
    /// Print every changed URL in one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(options: &Options, out: &mut Output) -> anyhow::Result<Status> {
    let (old, new) = (
        load::policy(&options.old, &options.origin)?,
        load::policy(&options.new, &options.origin)?,
    );
    let listed = options.urls.as_deref().map(read_urls).transpose()?.unwrap_or_default();
    let differences = diff::compare(&old, &new, &listed);
    if options.json {
        out.json(&serde_json::json!({ "old": old.policy.revision(), "new": new.policy.revision(), "changes": differences }))?;
    } else if differences.is_empty() {
        writeln!(out, "no URL's verdict or headers change")?;
    } else {
        write(&differences, out)?;
    }
    Ok(Status::finding_if(!differences.is_empty()))
}

fn read_urls(path: &Path) -> anyhow::Result<Vec<Address>> {
    let list = Source::read(path, LARGEST_LIST_MIB)
        .with_context(|| format!("cannot read {}", path.display()))?;
    if !list.text.trim_start().starts_with('<') {
        let address = |(span, text): (Span, Cow<'_, str>)| {
            load::address(&text).with_context(|| format!("{}:{}", list.name, list.line(span.start)))
        };
        return list::pages(&list).map(address).collect();
    }
    let urls = match Sitemap::parse(list.text.trim()) {
        None => Err(anyhow!("it is markup, but no sitemap")),
        Some(Sitemap { fault: Some(fault), .. }) => Err(anyhow!(fault)),
        Some(Sitemap { is_index: true, .. }) => {
            Err(anyhow!("it is an index; give a sitemap that it lists"))
        }
        Some(sitemap) => sitemap.entries.iter().map(|url| load::address(url)).collect(),
    };
    urls.with_context(|| format!("cannot read {}", list.name))
}

/// Groups the URLs by what happens to them.
fn write(differences: &[Difference], out: &mut Output) -> std::io::Result<()> {
    let mut groups: Vec<Vec<&Difference>> = Vec::new();
    let mut positions = foldhash::HashMap::default();
    for difference in differences {
        let position = *positions.entry(&difference.changes).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(difference);
    }
    for group in groups {
        // What the reader asked about by name is never left out.
        let shown: Vec<_> =
            group.iter().enumerate().filter(|(nth, it)| it.listed || *nth < EXAMPLES).collect();
        for (_, difference) in &shown {
            let served_as =
                difference.media_type.as_ref().map(|it| format!(" (as {it})")).unwrap_or_default();
            writeln!(out, "{}{served_as}", printable(&difference.url))?;
        }
        if shown.len() < group.len() {
            writeln!(out, "and {} more; --json lists them", group.len() - shown.len())?;
        }
        for Change { what, crawlers, old, new } in &group[0].changes {
            let mut names = crawlers
                .iter()
                .take(CRAWLERS)
                .map(|name| if &**name == "*" { "other crawlers" } else { name })
                .collect::<Vec<_>>()
                .join(", ");
            if crawlers.len() > CRAWLERS {
                names += &format!(" and {} more", crawlers.len() - CRAWLERS);
            }
            let audience = if names.is_empty() { names } else { format!(" for {names}") };
            writeln!(out, "    {what}{audience}: {} -> {}", printable(old), printable(new))?;
        }
        writeln!(out)?;
    }
    writeln!(out, "{} changed", count(differences.len(), "URL"))
}
