//! All that a reload replaces: the policy, the origins and the certificates.
//!
//! `check` builds a snapshot too, so it passes exactly when start-up would, sockets aside.

mod certificates;
mod origins;
mod pem;
mod roots;

use std::path::Path;

pub(crate) use self::certificates::Certificates;
use self::origins::Pools;
use crate::config::code::Code;
use crate::config::report::Report;
use crate::config::settings::ServerSettings;
use crate::origin::{Folder, Origin};
use crate::policy::Policy;
use crate::policy::checked::{Checked, Unreadable};

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) policy: Policy,
    pub(crate) server: ServerSettings,
    /// In the order of the policy's sites.
    pub(crate) routes: Vec<Route>,
    pub(crate) certificates: Certificates,
    pub(crate) acme: Option<Folder>,
    pub(crate) workers: usize,
    pub(crate) pools: Pools,
}

/// Where one site's requests go.
#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) origin: Origin,
    pub(crate) redirect_https: bool,
}

impl Snapshot {
    /// `None` if the report has any error. A `running` snapshot lends its idle connections, and
    /// fixes what only a restart can change.
    pub(crate) fn load(
        path: &Path,
        running: Option<&Self>,
    ) -> Result<(Option<Self>, Report), Unreadable> {
        let (checked, mut report) = Checked::read(path)?;
        let snapshot = checked.map(|checked| Self::build(checked, path, running, &mut report));
        Ok((snapshot.filter(|_| report.errors() == 0), report))
    }

    fn build(checked: Checked, path: &Path, running: Option<&Self>, report: &mut Report) -> Self {
        roots::check(&checked, path, report);
        let Checked { policy, settings, document, .. } = checked;
        let server = settings.server;
        if let Some(running) = running {
            running.refuse_restart_changes(&server, &document.file.server, report);
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let workers =
            running.map(|it| it.workers).or(server.workers).unwrap_or_else(cores).min(1024);
        let mut pools = Pools::default();
        let routes =
            settings.sites.into_iter().zip(document.file.site.keys()).filter_map(|(site, name)| {
                let origin = pools.origin(
                    site.content,
                    name,
                    workers,
                    running.map(|it| &it.pools),
                    &document,
                    report,
                )?;
                Some(Route { origin, redirect_https: site.redirect_https })
            });
        Self {
            routes: routes.collect(),
            certificates: Certificates::load(&server.certificates, report),
            acme: server.acme_webroot.as_ref().map(|path| Folder::new(path.value.clone())),
            policy,
            server,
            workers,
            pools,
        }
    }

    fn refuse_restart_changes(
        &self,
        new: &ServerSettings,
        table: &crate::config::file::ServerTable,
        report: &mut Report,
    ) {
        let old = &self.server;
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
                new.workers != old.workers && new.workers != Some(self.workers),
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
}
