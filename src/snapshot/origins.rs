//! Builds each site's origin. Sites on one address share a pool, and a plain HTTP one outlives
//! reloads.

use std::sync::Arc;

use foldhash::HashMap;
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;

use super::pem;
use crate::config::code::Code;
use crate::config::document::Document;
use crate::config::report::Report;
use crate::config::settings::{Content, OriginSettings};
use crate::config::value::Text;
use crate::origin::{Endpoint, Folder, Origin, Pool, Remote, tls_to_origins};

type ExtraRoots = Vec<CertificateDer<'static>>;

#[derive(Debug, Default)]
pub(crate) struct Pools {
    /// By all that decides whether a connection may be reused.
    pools: HashMap<(url::Origin, ExtraRoots), Arc<Pool>>,
    /// The system's roots take a while to read, so a thousand origins share the result.
    tls: HashMap<ExtraRoots, Arc<ClientConfig>>,
}

impl Pools {
    pub(crate) fn sweep(&self) {
        self.pools.values().for_each(|pool| pool.sweep());
    }

    pub(super) fn origin(
        &mut self,
        content: Option<Content>,
        site: &Text,
        workers: usize,
        running: Option<&Self>,
        document: &Document,
        report: &mut Report,
    ) -> Option<Origin> {
        match content {
            Some(Content::Root(path)) => Some(Origin::Folder(Folder::new(path.value))),
            Some(Content::Origin(origin)) => {
                let pool = self.pool(&origin, workers, running, report)?;
                Some(Origin::Remote(Remote::new(origin.url.value, origin.preserve_host, pool)))
            }
            // An origin that was refused has its own error.
            None if document.file.site[site].origin.is_some() => None,
            None => {
                (report.missing(Code::NoOrigin, site.span, format!("site `{site}` has nothing to serve")))
                    .help("add `origin = \"http://127.0.0.1:9000\"` or `root = \"public\"`; `check --policy-only` needs neither");
                None
            }
        }
    }

    fn pool(
        &mut self,
        origin: &OriginSettings,
        workers: usize,
        running: Option<&Self>,
        report: &mut Report,
    ) -> Option<Arc<Pool>> {
        let roots = origin
            .extra_roots
            .as_ref()
            .map_or(Some(Vec::new()), |file| pem::certificates(file, report))?;
        let key = (origin.url.value.origin(), roots);
        let is_https = origin.url.scheme() == "https";
        // The system's roots may have changed since the running pool read them.
        let running = running.filter(|_| !is_https);
        let pool = match self.pools.get(&key).or_else(|| running?.pools.get(&key)) {
            Some(pool) => Arc::clone(pool),
            None => {
                let tls = if is_https { Some(self.tls(&key.1, origin, report)?) } else { None };
                Arc::new(Pool::new(Endpoint::new(&origin.url, tls), workers))
            }
        };
        self.pools.insert(key, Arc::clone(&pool));
        Some(pool)
    }

    fn tls(
        &mut self,
        roots: &ExtraRoots,
        origin: &OriginSettings,
        report: &mut Report,
    ) -> Option<Arc<ClientConfig>> {
        if !self.tls.contains_key(roots) {
            match tls_to_origins(roots.clone()) {
                Ok(config) => drop(self.tls.insert(roots.clone(), config)),
                Err(error) => {
                    let span =
                        origin.extra_roots.as_ref().map_or(origin.url.span, |file| file.span);
                    report
                        .error(
                            Code::BadCertificate,
                            span,
                            format!("cannot trust these roots: {error}"),
                        )
                        .help("give the issuer's certificate, in PEM");
                }
            }
        }
        self.tls.get(roots).cloned()
    }
}
