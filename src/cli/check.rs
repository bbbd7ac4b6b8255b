//! `crawlgate check`.

use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::{Output, Status, count, load, say};
use crate::config::files::Files;
use crate::pattern::mistake::printable;
use crate::policy::checked::Checked;
use crate::policy::{Policy, Site};
use crate::snapshot::Snapshot;

#[derive(Debug, clap::Args)]
pub(super) struct Options {
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Skip certificates and folders, and need no origin: for a laptop or CI
    #[arg(long)]
    policy_only: bool,
    /// Print the outcome and every diagnostic as one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(path: &Path, options: &Options, out: &mut Output) -> anyhow::Result<Status> {
    let (policy, report) = if options.policy_only {
        let (checked, report) = Checked::read(path, &Files::default())?;
        (checked.filter(|_| report.errors() == 0).map(|checked| checked.policy), report)
    } else {
        let loaded = Snapshot::load(path, &Files::default(), None)?;
        (loaded.accepted.map(|(snapshot, _)| snapshot.policy), loaded.report)
    };
    let passes = policy.is_some() && !(options.strict && report.warnings() > 0);
    if options.json {
        let sites = policy.iter().flat_map(|policy| &policy.sites);
        out.json(&json!({
            "ok": passes,
            "revision": policy.as_ref().map(Policy::revision),
            "errors": report.errors(),
            "warnings": report.warnings(),
            "diagnostics": report.diagnostics(),
            "sites": sites.map(|site| json!({"name": &*site.name, "robots_txt": robots_kind(site)})).collect::<Vec<_>>(),
        }))?;
        return Ok(Status::finding_if(!passes));
    }
    load::show(&report);
    match policy {
        Some(policy) if passes => {
            for site in &policy.sites {
                let robots = if site.robots.is_some() {
                    "is generated"
                } else {
                    "is the origin's, passed through"
                };
                writeln!(out, "site {}: robots.txt {robots}", printable(&site.name))?;
            }
            let (rules, warnings) =
                (count(policy.rules.len(), "tag rule"), count(report.warnings(), "warning"));
            writeln!(out, "ok: revision {}, {rules}, {warnings}", policy.revision())?;
        }
        Some(_) => {
            say(format_args!("error: --strict fails on {}", count(report.warnings(), "warning")))
        }
        None => say(format_args!("error: {}", load::refusal(path, &report))),
    }
    Ok(Status::finding_if(!passes))
}

fn robots_kind(site: &Site) -> &'static str {
    if site.robots.is_some() { "generated" } else { "origin" }
}
