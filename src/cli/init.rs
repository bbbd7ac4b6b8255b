//! `crawlgate init`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use url::Url;

use super::{Output, Status, audit, import, load, say};
use crate::audit::client::Client;
use crate::audit::page::{Outcome, Page};
use crate::audit::robots::Served;
use crate::config::files::Files;
use crate::config::settings::base_url;
use crate::import::survey::Survey;
use crate::import::{Draft, Imported, Unusable, starter};
use crate::pattern::mistake::printable;
use crate::platform::Platform;
use crate::robots::crawlers::SEARCH_ENGINES;
use crate::snapshot::Snapshot;

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("content").required(true).args(["origin", "root"]))]
pub(super) struct Options {
    /// The server to forward to. Its robots.txt is imported
    #[arg(long, value_name = "URL", value_parser = base_url)]
    origin: Option<Url>,
    /// The folder to serve. Its robots.txt is imported, and its `_redirects` and `_headers` are applied
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The host that the folder's `_redirects` and `_headers` were written for
    #[arg(long, value_name = "NAME", ignore_case = true, conflicts_with = "origin")]
    platform: Option<Platform>,
}

pub(super) fn run(
    config: Option<PathBuf>,
    options: &Options,
    out: &mut Output,
) -> anyhow::Result<Status> {
    let option = if config.is_some() { ", with the same `-c`" } else { "" };
    let path = config.unwrap_or_else(|| "crawlgate.toml".into());
    ensure!(
        path.symlink_metadata().is_err(),
        "{} exists already, and `init` never overwrites; name another file with `-c FILE`",
        path.display()
    );
    let imported = match (&options.origin, &options.root) {
        (Some(origin), _) => audit::block_on(from_origin(origin))??,
        (_, Some(root)) => from_folder(root, options.platform, &path)?,
        _ => bail!("give `--origin URL` or `--root DIR`"),
    };
    import::report(&imported)?;
    let cannot_write = || format!("cannot write {}", path.display());
    let mut file = File::create_new(&path).with_context(cannot_write)?;
    let written = file.write_all(imported.policy.as_bytes()).with_context(cannot_write);
    // Only a file that is in place shows whether the root would serve it.
    written.and_then(|()| ensure_loads(&path)).inspect_err(|_| drop(fs::remove_file(&path)))?;
    writeln!(out, "wrote {}", printable(&path.display().to_string()))?;
    out.flush()?;
    say(format_args!("Next: read it, then run `crawlgate check` and `crawlgate serve`{option}."));
    Ok(Status::Success)
}

fn ensure_loads(path: &Path) -> anyhow::Result<()> {
    let loaded = Snapshot::load(path, &Files::default(), None, None)?;
    if loaded.report.errors() > 0 {
        load::show(&loaded.report);
    }
    ensure!(loaded.accepted.is_some(), "nothing was written, as the policy would not load");
    if loaded.report.errors() > 0 {
        say(
            "`crawlgate serve` starts in spite of these errors, and `crawlgate check` fails until they are mended.",
        );
    }
    Ok(())
}

async fn from_origin(origin: &Url) -> anyhow::Result<Imported> {
    // The proxy puts the origin's base path before every path, robots.txt's too.
    let home = Url::parse(&format!("{}/", origin.as_str().trim_end_matches('/')))?;
    let (client, url) = (Client::new(&home)?, home.join("robots.txt")?);
    let bytes = match Served::fetch(&client, &url).await {
        Served::File(bytes) => bytes,
        Served::Absent(status) if matches!(status.as_u16(), 401 | 403) => bail!(
            "{url} answers {status}, so there may be bans that would be lost; save the file, or an empty one if there is none, and use `crawlgate import`"
        ),
        Served::Absent(_) => {
            say(format_args!("{url} does not exist, so the policy bans nothing."));
            Vec::new()
        }
        Served::Unreachable(cause) | Served::Lost(cause) => {
            bail!("cannot import {url}, and without it the site's bans would be lost: {cause}")
        }
        Served::Elsewhere(other) => bail!(
            "{url} redirects to another host, {other}; give that as `--origin`, or save the file and use `crawlgate import`"
        ),
    };
    let mut draft = Draft::default();
    match draft.add_robots(url.as_str(), &bytes) {
        Err(Unusable::Html) => {
            say(format_args!("{url} is an HTML page with no rules, so the policy bans nothing."));
            draft.add_robots(url.as_str(), b"")?;
        }
        added => added.with_context(|| format!("cannot import {url}"))?,
    }
    if let Ok((url, answer)) = client.follow(&home).await {
        warn_of_noindex(&Page::read(&url, answer).await.0);
    }
    Ok(starter::for_origin(draft, import::origin_text(origin))?)
}

fn warn_of_noindex(home: &Page) {
    let Outcome::Success = home.outcome else { return };
    if SEARCH_ENGINES.iter().any(|crawler| home.header.hides_from(crawler)) {
        say(
            "warning: the origin's home page sends noindex in X-Robots-Tag, as hosting platforms do on their own host names. If the site should be in search, set `origin_tags = \"drop\"`.",
        );
    }
    if SEARCH_ENGINES.iter().any(|crawler| home.meta.hides_from(crawler)) {
        say(
            "warning: the origin's home page has noindex in a meta tag. crawlgate never changes a page, so if the site should be in search, remove the tag.",
        );
    }
}

fn from_folder(
    root: &Path,
    platform: Option<Platform>,
    policy_file: &Path,
) -> anyhow::Result<Imported> {
    root.read_dir().with_context(|| format!("cannot open the folder {}", root.display()))?;
    let mut draft = Draft::default();
    let robots = root.join("robots.txt");
    if robots.exists() {
        import::add_file(&mut draft, &robots)?;
    } else {
        say(format_args!("{} has no robots.txt, so the policy bans nothing.", root.display()));
        draft.add_robots("robots.txt", b"")?;
    }
    let survey = Survey::of(root, platform);
    describe(&survey);
    // A policy's file names start from its own folder.
    let (root, policy_file) = (std::path::absolute(root)?, std::path::absolute(policy_file)?);
    let below = policy_file.parent().and_then(|folder| root.strip_prefix(folder).ok());
    let name = below.unwrap_or(&root).to_str().context("the folder's name is not UTF-8")?;
    Ok(starter::for_root(draft, if name.is_empty() { "." } else { name }, &survey)?)
}

fn describe(survey: &Survey) {
    if let Some((platform, reason)) = &survey.platform {
        say(format_args!(
            "`platform = \"{}\"` applies the folder's `_redirects` and `_headers`. It was chosen as {}.",
            platform.name(),
            printable(reason)
        ));
    }
    if survey.has_toml_rules {
        say(
            "The redirects and headers in netlify.toml are not applied; `crawlgate import` turns them into entries.",
        );
    }
    if survey.fallback.is_some() {
        say(
            "index.html is the only page, so it is served wherever there is no file, as a single-page app needs. If the site is not one, remove that `redirect` entry.",
        );
    }
}
