//! The sites' origin pools and open folders.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use crate::fetch::{Endpoint, Folder, Pool, Remote, Source};
use crate::policy::ids::BySite;
use crate::snapshot::{Content, Snapshot};

type Cap = (Arc<str>, usize);

#[derive(Debug)]
pub(in crate::server) struct Sources {
    workers: usize,
    /// Sites on one endpoint share a pool, so a thousand of them keep no more connections than one.
    /// A site with `origin_connections` has its own, under its name and that number.
    pools: HashMap<(Endpoint, Option<Cap>), Arc<Pool>>,
    folders: HashMap<(Arc<str>, PathBuf), Arc<Folder>>,
}

impl Sources {
    pub(in crate::server) fn new(workers: usize) -> Self {
        Self { workers, pools: HashMap::default(), folders: HashMap::default() }
    }

    /// Keeps what the snapshot still wants, makes what is new, and lets go of the rest. Returns
    /// `acme_webroot` and each site's source.
    pub(super) fn reconcile(
        &mut self,
        snapshot: &Snapshot,
    ) -> (Option<Source>, BySite<Option<Source>>) {
        let (workers, mut old) = (self.workers, std::mem::replace(self, Self::new(self.workers)));
        let mut folder = |site: &Arc<str>, path: &Path| {
            let kept =
                self.folders.entry((Arc::clone(site), path.to_owned())).or_insert_with_key(|key| {
                    old.folders
                        .remove(key)
                        .unwrap_or_else(|| Arc::new(Folder::new(path.to_owned())))
                });
            Source::Folder(Arc::clone(kept))
        };
        let webroot = snapshot.server.acme_webroot.as_ref().map(|path| folder(&"".into(), path));
        let sites = snapshot.policy.sites.iter().zip(&snapshot.contents);
        let sources = sites.map(|(site, content)| match content {
            Content::Nothing => None,
            Content::Root(path) => Some(folder(&site.name, path)),
            Content::Origin(origin, endpoint) => {
                let cap = origin.connections.map(|most| (Arc::clone(&site.name), most));
                let pool = self.pools.entry((endpoint.clone(), cap)).or_insert_with_key(|key| {
                    old.pools.remove(key).unwrap_or_else(|| {
                        Arc::new(Pool::new(endpoint.clone(), workers, origin.connections))
                    })
                });
                Some(Source::Remote(Remote::new(
                    origin.url.value.clone(),
                    origin.preserve_host,
                    Arc::clone(pool),
                )))
            }
        });
        (webroot, sources.collect())
    }

    /// Closes the origin connections that are no longer worth keeping.
    pub(in crate::server) fn sweep(&self) {
        self.pools.values().for_each(|pool| pool.sweep());
    }
}
