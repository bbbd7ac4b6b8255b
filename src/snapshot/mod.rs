//! What the policy's files say, with every file and folder that they name checked.
//!
//! `check` loads a snapshot too, so it passes exactly when start-up would, sockets aside.

mod certificates;
mod https;
mod origins;
mod pem;
mod ranges;
mod roots;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::certificates::{Certificate, Certificates};
pub(crate) use self::https::{Acme, public_name};
pub(crate) use self::origins::Content;
pub(crate) use self::ranges::given_ranges;
use crate::config::code::Code;
use crate::config::file::ServerTable;
use crate::config::files::Files;
use crate::config::report::Report;
use crate::config::settings::ServerSettings;
use crate::policy::Policy;
use crate::policy::checked::{Checked, Unreadable};
use crate::policy::hosting::folder::SiteFolder;
use crate::policy::ids::BySite;
use crate::policy::site_robots::NamedFile;
use crate::state;

/// Only SIGHUP or `reload` replaces it.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) policy: Policy,
    pub(crate) server: ServerSettings,
    pub(crate) acme: Option<Arc<Acme>>,
    pub(crate) state: Option<PathBuf>,
    pub(crate) ranges: foldhash::HashMap<&'static str, crate::ranges::Origin>,
    pub(crate) contents: BySite<Content>,
    /// What each `root` that keeps its robots.txt is served with at this moment.
    pub(crate) robots: BySite<Option<bytes::Bytes>>,
    /// As they were at this moment.
    pub(crate) folders: BySite<Option<SiteFolder>>,
}

/// The outcome of reading a policy for the daemon.
#[derive(Debug)]
pub(crate) struct Loaded {
    /// `None` if the report has any error, other than one that a site's own files cause.
    pub(crate) accepted: Option<(Snapshot, Certificates)>,
    pub(crate) report: Report,
}

impl Snapshot {
    /// The `running` settings fix what only a restart can change, and its folders stand in for
    /// files that cannot be read now.
    pub(crate) fn load(
        path: &Path,
        files: &Files,
        running: Option<(&ServerSettings, &[Arc<SiteFolder>])>,
        origin_robots: Option<&NamedFile>,
    ) -> Result<Loaded, Unreadable> {
        let (checked, mut report) = Checked::read(path, files)?;
        let accepted = checked.and_then(|mut checked| {
            let state = state_folder(&checked.settings.server, &mut report);
            roots::check(&checked, path, state.as_deref(), &mut report);
            let errors = report.errors();
            if errors == 0 {
                checked.open_folders(running.map_or(&[], |(_, folders)| folders), &mut report);
                checked.read_robots(origin_robots, &mut report);
                checked.lint_site_files(&mut report);
            }
            let joined = checked.policy.sites.iter_mut().map(|site| site.joined.take());
            let robots =
                joined.map(|joined| joined.map(|it| bytes::Bytes::clone(&it.text))).collect();
            let in_folders = report.errors() - errors;
            let Checked { policy, settings, document, folders, .. } = checked;
            let server = settings.server;
            if let Some((running, _)) = running {
                refuse_restart_changes(running, &server, &document.file.server, &mut report);
            }
            let contents = origins::contents(settings.sites, &document, &mut report);
            let certificates = Certificates::load(&server.certificates, files, &mut report);
            let acme =
                https::check(&server, &certificates, state.as_deref(), &document, &mut report);
            let ranges = given_ranges(&server, files, &mut report);
            (report.errors() == in_folders).then_some((
                Self { policy, server, acme, state, ranges, robots, contents, folders },
                certificates,
            ))
        });
        Ok(Loaded { accepted, report })
    }
}

/// `None` where nothing is stored.
fn state_folder(server: &ServerSettings, report: &mut Report) -> Option<PathBuf> {
    let user = server.acme.as_ref().map(|it| it.span);
    let is_used = user.is_some() || server.fetches_ranges();
    let folder = server.state_dir.clone().or_else(|| is_used.then(state::default_folder)?);
    if let Some(span) = user.filter(|_| folder.is_none()) {
        (report.error(
            Code::MissingKey,
            span,
            "`acme` needs a folder for its state, and the user has no home",
        ))
        .help("set `state_dir`");
    }
    folder
}

fn refuse_restart_changes(
    old: &ServerSettings,
    new: &ServerSettings,
    table: &ServerTable,
    report: &mut Report,
) {
    let changes = [
        ("listen", new.listeners.plain != old.listeners.plain, table.listen.span),
        ("listen_tls", new.listeners.tls != old.listeners.tls, table.listen_tls.span),
        (
            "listen_admin",
            new.listeners.admin != old.listeners.admin,
            table.listen_admin.as_ref().map(|it| it.span),
        ),
        (
            "workers",
            new.workers != old.workers && new.workers() != old.workers(),
            table.workers.map(|it| it.span),
        ),
    ];
    for (key, _, span) in changes.into_iter().filter(|(_, is_changed, _)| *is_changed) {
        (report.missing(
            Code::NeedsRestart,
            span.unwrap_or_default(),
            format!("`{key}` has changed, and a reload cannot apply that"),
        ))
        .help("restart crawlgate, or change it back");
    }
}
