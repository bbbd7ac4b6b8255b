//! The commands that only print something: `robots`, `crawlers`, `schema`, `completions`, `man`.

use std::io::Write;
use std::path::Path;

use anyhow::Context;
use clap::CommandFactory;

use super::arguments::Arguments;
use super::{Output, Status, load};
use crate::config::file::PolicyFile;
use crate::robots::crawlers::{self, Crawler};

pub(super) fn robots(
    path: &Path,
    name: Option<&str>,
    origin: &load::OriginRobots,
    out: &mut Output,
) -> anyhow::Result<Status> {
    let policy = load::policy(path, origin)?.policy;
    let site = &policy.sites[load::site(&policy, name)?];
    let robots = site.served_robots().with_context(|| {
        let how = if site.joins_robots() { "is joined with the policy" } else { "passes through" };
        format!(
            "the origin's robots.txt {how} on site `{}`; give a copy with `--origin-robots FILE`",
            site.name
        )
    })?;
    out.write_all(&robots.text)?;
    Ok(Status::Success)
}

pub(super) fn crawlers(json: bool, out: &mut Output) -> anyhow::Result<Status> {
    if json {
        crawlers::table().iter().try_for_each(|crawler| out.json(crawler))?;
        return Ok(Status::Success);
    }
    let row = |crawler: &'static Crawler| {
        let set = crawler.set();
        let reads: Vec<_> = crawlers::groups_of(&crawler.name).skip(1).collect();
        let reads =
            if reads.is_empty() { "no other group".to_owned() } else { reads.join(", then ") };
        [
            crawler.name.clone(),
            crawler.operator.clone(),
            set.unwrap_or(&crawler.purpose).to_owned(),
            reads,
            crawler.source.clone(),
        ]
    };
    let heading =
        ["NAME", "OPERATOR", "SET OR PURPOSE", "FALLS BACK TO", "SOURCE"].map(str::to_owned);
    let rows: Vec<_> = std::iter::once(heading).chain(crawlers::table().iter().map(row)).collect();
    let [a, b, c, d] = [0, 1, 2, 3]
        .map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    for [name, operator, purpose, reads, source] in &rows {
        writeln!(out, "{name:a$}  {operator:b$}  {purpose:c$}  {reads:d$}  {source}")?;
    }
    Ok(Status::Success)
}

pub(super) fn schema(out: &mut Output) -> anyhow::Result<Status> {
    // Draft 7 is the newest that the common TOML language servers read.
    let schema = schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<PolicyFile>();
    writeln!(out, "{:#}", schema.to_value())?;
    Ok(Status::Success)
}

pub(super) fn completions(shell: clap_complete::Shell, out: &mut Output) -> anyhow::Result<Status> {
    // clap_complete panics if its writer fails, as a closed pipe would.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "crawlgate", &mut script);
    out.write_all(&script)?;
    Ok(Status::Success)
}

pub(super) fn man(folder: &Path) -> anyhow::Result<Status> {
    clap_mangen::generate_to(Arguments::command(), folder)
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(Status::Success)
}
