//! The certificates shown to clients, and the choice among them by SNI.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use rustls::server::ClientHello;
use rustls::sign::CertifiedKey;
use x509_parser::extensions::GeneralName;

use super::pem;
use crate::config::code::Code;
use crate::config::files::Files;
use crate::config::report::Report;
use crate::config::settings::CertificateFiles;

#[derive(Debug)]
pub(crate) struct Certificate {
    /// The chain's file, as metrics name it.
    pub(crate) file: String,
    pub(crate) expires: Timestamp,
    /// In lower case; a wildcard keeps its `*.`.
    names: Vec<String>,
    key: Arc<CertifiedKey>,
}

#[derive(Debug, Default)]
pub(crate) struct Certificates {
    pub(crate) all: Vec<Certificate>,
    /// Positions in `all`, in the policy's order.
    by_name: HashMap<String, Vec<usize>>,
}

impl Certificates {
    pub(super) fn load(pairs: &[CertificateFiles], reader: &Files, report: &mut Report) -> Self {
        let all: Vec<_> =
            pairs.iter().filter_map(|files| Certificate::load(files, reader, report)).collect();
        let mut by_name = HashMap::<_, Vec<_>>::default();
        for (position, certificate) in all.iter().enumerate() {
            certificate
                .names
                .iter()
                .for_each(|name| by_name.entry(name.clone()).or_default().push(position));
        }
        Self { all, by_name }
    }

    /// The first that names the host and that the client can verify: an exact name before a
    /// wildcard. With no such one, the policy's first.
    pub(crate) fn choose(&self, hello: &ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let name = hello.server_name().unwrap_or_default().trim_end_matches('.');
        let wildcard = name.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        let named = [Some(name), wildcard.as_deref()]
            .into_iter()
            .flatten()
            .filter_map(|name| self.by_name.get(name));
        let mut candidates = named.flatten().map(|&position| &self.all[position]).chain(&self.all);
        let is_usable =
            |it: &&Certificate| it.key.key.choose_scheme(hello.signature_schemes()).is_some();
        candidates.find(is_usable).map(|certificate| Arc::clone(&certificate.key))
    }
}

impl Certificate {
    fn load(files: &CertificateFiles, reader: &Files, report: &mut Report) -> Option<Self> {
        let (chain, key) =
            (pem::certificates(&files.chain, reader, report), pem::key(&files.key, reader, report));
        let (chain, key) = (chain?, key?);
        let file = files.chain.display().to_string();
        let Ok((_, leaf)) = x509_parser::parse_x509_certificate(&chain[0]) else {
            (report.error(
                Code::BadCertificate,
                files.chain.span,
                format!("the certificate in `{file}` is damaged"),
            ))
            .help("get it again from its issuer");
            return None;
        };
        let alternatives = leaf.subject_alternative_name().ok().flatten();
        let names =
            alternatives.iter().flat_map(|it| &it.value.general_names).filter_map(
                |name| match name {
                    GeneralName::DNSName(name) => Some(name.to_ascii_lowercase()),
                    _ => None,
                },
            );
        let names = names.collect();
        let expires =
            Timestamp::from_second(leaf.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX);
        if expires < Timestamp::now() {
            (report.warning(
                Code::ExpiredCertificate,
                files.chain.span,
                format!("the certificate in `{file}` expired at {expires}"),
            ))
            .help("renew it, then reload");
        }
        match CertifiedKey::from_der(chain, key, &rustls::crypto::aws_lc_rs::default_provider()) {
            Ok(key) => Some(Self { file, expires, names, key: Arc::new(key) }),
            Err(error) => {
                let problem = match error {
                    rustls::Error::InconsistentKeys(_) => "does not fit".to_owned(),
                    other => format!("cannot be used ({other}) with"),
                };
                report
                    .error(Code::KeyMismatch, files.key.span, format!("the key in `{}` {problem} the certificate in `{file}`", files.key.display()))
                    .help("use the key that this certificate was issued for, and put the site's own certificate first in the chain");
                None
            }
        }
    }
}
