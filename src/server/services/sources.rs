//! The sites' origin pools and open folders.

use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use crate::fetch::{Endpoint, Folder, Packing, Pool, Remote, Source, Store};
use crate::policy::ids::BySite;
use crate::snapshot::{Content, Snapshot};

type Cap = (Arc<str>, usize);

#[derive(Debug)]
pub(in crate::server) struct Sources {
    workers: usize,
    /// Sites on one endpoint share a pool, so a thousand of them keep no more connections than one.
    /// A site with `origin_connections` has its own, under its name and that number.
    pools: HashMap<(Endpoint, Option<Cap>), Arc<Pool>>,
    folders: HashMap<PathBuf, Arc<Folder>>,
    pub(in crate::server) store: Arc<Store>,
}

impl Sources {
    pub(in crate::server) fn new(workers: usize) -> Self {
        Self {
            workers,
            pools: HashMap::default(),
            folders: HashMap::default(),
            store: Arc::new(Store::new(workers)),
        }
    }

    /// Keeps what the snapshot still wants, makes what is new, and lets go of the rest. Returns
    /// `acme_webroot` and each site's source.
    pub(super) fn reconcile(
        &mut self,
        snapshot: &Snapshot,
    ) -> (Option<Source>, BySite<Option<Source>>) {
        let (workers, mut old_pools, mut old_folders) =
            (self.workers, take(&mut self.pools), take(&mut self.folders));
        self.store.resize(snapshot.server.memory);
        let mut folder = |path: &Path, packing| {
            let new = || Arc::new(Folder::new(path.to_owned(), Arc::clone(&self.store)));
            let kept = self
                .folders
                .entry(path.to_owned())
                .or_insert_with(|| old_folders.remove(path).unwrap_or_else(new));
            Source::Folder(Arc::clone(kept), packing)
        };
        let webroot = snapshot.server.acme_webroot.as_ref().map(|path| folder(path, Packing::None));
        let sites = snapshot.policy.sites.iter().zip(&snapshot.contents);
        let sources = sites.map(|(site, content)| match content {
            Content::Nothing => None,
            Content::Root(root) => Some(folder(
                &root.path,
                if root.compresses { Packing::Any } else { Packing::Twins },
            )),
            Content::Origin(origin, endpoint) => {
                let cap = origin.connections.map(|most| (Arc::clone(&site.name), most));
                let pool = self.pools.entry((endpoint.clone(), cap)).or_insert_with_key(|key| {
                    old_pools.remove(key).unwrap_or_else(|| {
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
