//! TLS to clients. The settings never change, so sessions resume when the certificates do.

use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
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
        let mut config = ServerConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self);
        config.alpn_protocols = vec![HTTP_2.to_vec(), b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        config.ticketer = aws_lc_rs::Ticketer::new()?;
        Ok(Arc::new(config))
    }
}

/// aws-lc, for its post-quantum key exchange. It has VAES code for AES-GCM only with AVX-512, so on
/// other processors with VAES the ciphers are ring's.
fn provider() -> CryptoProvider {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("vaes") && !is_x86_feature_detected!("avx512vl") {
        let cipher_suites = rustls::crypto::ring::DEFAULT_CIPHER_SUITES.to_vec();
        return CryptoProvider { cipher_suites, ..aws_lc_rs::default_provider() };
    }
    aws_lc_rs::default_provider()
}
