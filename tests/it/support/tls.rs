//! A certificate authority for one test, and both ends of TLS under it.

use std::io::BufReader;
use std::net::TcpStream;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection, StreamOwned};

use super::{Folder, Origin, Proxy, Wire};

pub type TlsWire = Wire<StreamOwned<ClientConnection, TcpStream>>;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key.
pub struct Identity {
    pub certificate: CertificateDer<'static>,
    /// The certificate and its issuer's, in PEM.
    pub chain: String,
    pub key: KeyPair,
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "Test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// An ECDSA certificate.
    pub fn issue(&self, name: &str) -> Identity {
        self.issue_for(name, KeyPair::generate().unwrap())
    }

    pub fn issue_for(&self, name: &str, key: KeyPair) -> Identity {
        let params = CertificateParams::new([name.to_owned()]).unwrap();
        let leaf = params.signed_by(&key, &self.0).unwrap();
        Identity { certificate: leaf.der().clone(), chain: leaf.pem() + &self.pem(), key }
    }

    /// A client's settings. Connections that share them can resume each other's sessions.
    pub fn client(&self) -> ClientConfig {
        self.client_with(default_provider())
    }

    pub fn client_with(&self, provider: CryptoProvider) -> ClientConfig {
        trusting_with(self.0.der().clone(), provider)
    }

    /// Starts a daemon that serves HTTPS as `example.org`; see [`with_https`].
    pub fn proxy(&self, policy: &str) -> Proxy {
        let folder = Folder::new();
        self.issue("example.org").save(&folder, "site");
        Proxy::start_in(folder, &with_https(policy))
    }
}

pub fn trusting(root: CertificateDer<'static>) -> ClientConfig {
    trusting_with(root, default_provider())
}

fn trusting_with(root: CertificateDer<'static>, provider: CryptoProvider) -> ClientConfig {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(root).unwrap();
    let config = ClientConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions().unwrap();
    config.with_root_certificates(roots).with_no_client_auth()
}

/// `policy` with an HTTPS listener, whose first certificate is `site.pem` with `site.key`.
pub fn with_https(policy: &str) -> String {
    let policy = if policy.contains("[server]") { policy } else { &format!("{policy}\n[server]") };
    policy.replacen("[server]", "[server]\nlisten_tls = \"127.0.0.1:0\"", 1) + &entry("site")
}

/// The `[[server.certificate]]` for what [`Identity::save`] wrote under `name`.
pub fn entry(name: &str) -> String {
    format!("\n[[server.certificate]]\nchain = \"{name}.pem\"\nkey = \"{name}.key\"\n")
}

impl Identity {
    pub fn save(&self, folder: &Folder, name: &str) {
        folder.write(&format!("{name}.pem"), &self.chain);
        folder.write(&format!("{name}.key"), self.key.serialize_pem());
    }

    pub fn server(&self) -> Arc<ServerConfig> {
        let key = PrivateKeyDer::try_from(self.key.serialize_der()).unwrap();
        let config = ServerConfig::builder_with_provider(default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        Arc::new(config.with_single_cert(vec![self.certificate.clone()], key).unwrap())
    }

    /// An HTTPS origin that answers one request on each connection, and then closes it without
    /// TLS's own goodbye.
    pub fn origin(&self, response: Vec<u8>) -> Origin {
        let config = self.server();
        Origin::raw(move |plain| {
            let session = ServerConnection::new(Arc::clone(&config)).unwrap();
            let mut wire = Wire(BufReader::new(StreamOwned::new(session, plain.0.into_inner())));
            wire.message()?;
            wire.send(&response)
        })
    }
}

impl Proxy {
    pub fn tls_address(&self) -> std::net::SocketAddr {
        self.announced("listening on https://")
    }

    /// A connection whose handshake, for the host `name`, is done.
    #[track_caller]
    pub fn connect_tls(&self, client: &ClientConfig, name: &str) -> TlsWire {
        TlsWire::open(self.tls_address(), client, name).unwrap()
    }
}

impl TlsWire {
    pub fn open(
        address: std::net::SocketAddr,
        client: &ClientConfig,
        name: &str,
    ) -> std::io::Result<Self> {
        let name = name.to_owned().try_into().unwrap();
        let mut session = ClientConnection::new(Arc::new(client.clone()), name).unwrap();
        let mut stream = Wire::connect(address).0.into_inner();
        session.complete_io(&mut stream)?;
        Ok(Wire(BufReader::new(StreamOwned::new(session, stream))))
    }
    pub fn session(&self) -> &ClientConnection {
        &self.0.get_ref().conn
    }

    /// The certificate that the daemon showed.
    pub fn certificate(&self) -> CertificateDer<'static> {
        self.session().peer_certificates().unwrap()[0].clone()
    }
}
