//! `crawlgate audit`.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};
use url::Url;

use super::{Output, Status, count, load};
use crate::audit::crawl::Crawl;
use crate::audit::kind::{Kind, Severity};
use crate::audit::report::{AuditReport, Cause, EXAMPLES};
use crate::audit::{Expected, html_report};
use crate::config::settings::base_url;
use crate::policy::checked::Checked;
use crate::policy::ids::SiteId;

#[derive(Debug, clap::Args)]
pub(super) struct Options {
    /// Where to start. Only this host is crawled
    #[arg(value_parser = base_url)]
    url: Url,
    /// Stop after this many URLs
    #[arg(long, value_name = "N", default_value = "1000")]
    max_urls: NonZeroUsize,
    /// Leave out a kind of finding; may be repeated
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    ignore: Vec<Kind>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Print every finding in one JSON object
    #[arg(long)]
    json: bool,
    /// Also write the report as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// Compares with a policy only if `-c` names one: the one that lies around may be another site's.
pub(super) fn run(
    policy: Option<&Path>,
    options: &Options,
    out: &mut Output,
) -> anyhow::Result<Status> {
    let checked = policy.map(|path| load::policy(path, &Default::default())).transpose()?;
    let expected = checked.as_ref().map(|it| expected(it, &options.url)).transpose()?;
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    if let Some(path) = &options.html {
        // A mistyped folder should not cost a whole crawl.
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        folder.map(Path::read_dir).transpose().with_context(|| cannot_write(path))?;
    }
    let mut crawl = Crawl::new(&options.url, options.max_urls.get(), expected);
    block_on(until_interrupted(&mut crawl))??;
    let report = AuditReport::new(&crawl, expected, &options.ignore);
    if let Some(path) = &options.html {
        std::fs::write(path, html_report::render(&report)).with_context(|| cannot_write(path))?;
    }
    if options.json {
        out.json(&report.json())?;
    } else {
        report.causes.iter().try_for_each(|cause| write_cause(cause, out))?;
        write_summary(&report, out)?;
    }
    let warnings = if options.strict { report.count(Severity::Warning) } else { 0 };
    Ok(Status::finding_if(report.count(Severity::Error) + warnings > 0))
}

/// Runs a command's requests on this thread.
pub(super) fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    Ok(outcome)
}

/// A policy's only site is the one meant, even where the URL is its origin's or a local copy's.
fn expected<'a>(checked: &'a Checked, url: &Url) -> anyhow::Result<Expected<'a>> {
    let site = match checked.policy.sites.len() {
        1 => SiteId::default(),
        _ => checked.policy.locate(&load::address(url.as_str())?)?,
    };
    Ok(Expected { checked, site })
}

async fn until_interrupted(crawl: &mut Crawl) -> anyhow::Result<()> {
    // It draws only on a terminal.
    let bar = ProgressBar::new(1)
        .with_style(ProgressStyle::with_template("{spinner} {wide_bar} {pos}/{len} URLs")?);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    let progress = |done: usize, of: usize| {
        bar.set_length(of as u64);
        bar.set_position(done as u64);
    };
    let outcome = tokio::select! {
        // First, so that the handler is in place before the first request.
        biased;
        Ok(()) = tokio::signal::ctrl_c() => Ok(()),
        outcome = crawl.run(progress) => outcome,
    };
    bar.finish_and_clear();
    Ok(outcome?)
}

fn write_cause(cause: &Cause, out: &mut Output) -> io::Result<()> {
    let Cause { kind, severity, message, why, fix, findings, .. } = cause;
    writeln!(out, "{severity}[{kind}]: {message}")?;
    for finding in findings.iter().take(EXAMPLES) {
        writeln!(out, "{}", format!("    {}  {}", finding.url, finding.detail).trim_end())?;
    }
    if findings.len() > EXAMPLES {
        writeln!(out, "    and {} more; --json lists them", findings.len() - EXAMPLES)?;
    }
    writeln!(out, "  why: {why}\n  fix: {fix}")?;
    for line in cause.policy_lines.iter().flat_map(|lines| lines.lines()) {
        writeln!(out, "      {line}")?;
    }
    writeln!(out)
}

fn write_summary(report: &AuditReport, out: &mut Output) -> io::Result<()> {
    let pages = report.pages();
    writeln!(
        out,
        "{} fetched{}; pages: {} allowed, {} noindex, {} url-only",
        count(report.urls_fetched, "URL"),
        if report.is_complete { "" } else { ", and cut short" },
        pages.allowed,
        pages.noindex,
        pages.url_only
    )?;
    let counts = [Severity::Error, Severity::Warning, Severity::Note]
        .map(|severity| count(report.count(severity), &severity.to_string()));
    writeln!(out, "{}", counts.join(", "))
}
