//! What outlives a reload. Each service has one job, and is reconciled with each new snapshot.

pub(super) mod certificates;
pub(super) mod deploys;
pub(super) mod sources;
pub(super) mod upkeep;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use arc_swap::ArcSwap;

use self::sources::Sources;
use crate::config::settings::ServerSettings;
use crate::fetch::Source;
use crate::policy::Policy;
use crate::policy::hosting::folder::SiteFolder;
use crate::policy::ids::BySite;
use crate::snapshot::{Acme, Snapshot};

/// A snapshot with the services' handles for it. One store publishes both, so no request can get
/// one policy's rules and another's origin.
#[derive(Debug)]
pub(super) struct Live {
    pub(super) policy: Arc<Policy>,
    pub(super) server: Arc<ServerSettings>,
    pub(super) acme: Option<Arc<Acme>>,
    pub(super) routes: BySite<Arc<Route>>,
    /// For requests that no site takes. Its source is `acme_webroot`.
    pub(super) no_site: Arc<Route>,
}

/// All that one site's requests need once they are decided.
#[derive(Debug)]
pub(super) struct Route {
    /// Empty for no site.
    pub(super) name: Arc<str>,
    pub(super) revision: Arc<str>,
    pub(super) server: Arc<ServerSettings>,
    pub(super) source: Option<Source>,
    /// The rules in a `root`, which change with each deploy.
    pub(super) folder: Option<ArcSwap<SiteFolder>>,
    /// How many bans its robots.txt lost to `must_index` when it was last asked for.
    pub(super) lifted_bans: AtomicUsize,
}

impl Live {
    pub(super) fn new(snapshot: Snapshot, sources: &mut Sources) -> Self {
        let (webroot, by_site) = sources.reconcile(&snapshot);
        let (policy, server) = (Arc::new(snapshot.policy), Arc::new(snapshot.server));
        let route = |name: Arc<str>, source, folder: Option<SiteFolder>| {
            Arc::new(Route {
                name,
                revision: policy.revision().into(),
                server: Arc::clone(&server),
                source,
                folder: folder.map(ArcSwap::from_pointee),
                lifted_bans: AtomicUsize::new(0),
            })
        };
        let sites = policy.sites.iter().zip(by_site).zip(snapshot.folders);
        let routes = sites
            .map(|((site, source), folder)| route(Arc::clone(&site.name), source, folder))
            .collect();
        Self {
            routes,
            no_site: route("".into(), webroot, None),
            policy,
            server,
            acme: snapshot.acme,
        }
    }

    pub(super) fn folders(&self) -> Vec<Arc<SiteFolder>> {
        self.routes
            .iter()
            .filter_map(|route| route.folder.as_ref().map(ArcSwap::load_full))
            .collect()
    }
}

/// Starts a message about it.
impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.name.is_empty() { Ok(()) } else { write!(f, "site {}: ", self.name) }
    }
}
