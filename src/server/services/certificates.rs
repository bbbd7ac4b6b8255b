//! TLS to clients. The settings never change, so sessions resume when the certificates do.

use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use crate::snapshot::Certificates;

pub(in crate::server) const HTTP_2: &[u8] = b"h2";

/// The certificates that new connections are shown.
#[derive(Debug)]
pub(in crate::server) struct CurrentCertificates(pub(in crate::server) ArcSwap<Certificates>);

impl ResolvesServerCert for CurrentCertificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load().choose(&hello)
    }
}

impl CurrentCertificates {
    pub(in crate::server) fn tls_settings(
        self: Arc<Self>,
    ) -> Result<Arc<ServerConfig>, rustls::Error> {
        let mut config =
            ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_cert_resolver(self);
        config.alpn_protocols = vec![HTTP_2.to_vec(), b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        config.ticketer = aws_lc_rs::Ticketer::new()?;
        Ok(Arc::new(config))
    }
}
