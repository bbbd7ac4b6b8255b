//! Admit: whether a request is well-formed, and whom it is for.

use bytes::Bytes;
use http::header::HOST;
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, Version};

use crate::pattern::host;
use crate::policy::Policy;
use crate::policy::ids::SiteId;
use crate::policy::visit::Visit;
use crate::server::services::Live;
use crate::server::services::certificates::CurrentCertificates;

pub(super) enum Admitted {
    Site,
    /// An ACME challenge, which `acme_webroot` answers whatever host it names.
    Challenge,
    /// One of the daemon's own, with its answer.
    OwnChallenge(Bytes),
    /// No site sees it.
    Answered(StatusCode),
}

/// The site that a request's Host names, or else a 400 or a 421.
pub(super) fn site(head: &mut Parts, policy: &Policy) -> Result<SiteId, StatusCode> {
    policy.site_for(settle_host(head)?).ok_or(StatusCode::MISDIRECTED_REQUEST)
}

pub(super) fn admit(
    head: &Parts,
    site: Result<SiteId, StatusCode>,
    visit: &Visit<'_>,
    live: &Live,
    certificates: &CurrentCertificates,
) -> Admitted {
    Admitted::Answered(match visit.target.raw_path {
        _ if head.method == Method::CONNECT => StatusCode::METHOD_NOT_ALLOWED,
        _ if site == Err(StatusCode::BAD_REQUEST) => StatusCode::BAD_REQUEST,
        "*" if head.method == Method::OPTIONS => StatusCode::OK,
        path if !path.starts_with('/') => StatusCode::BAD_REQUEST,
        path if visit.target.is_acme_challenge()
            && let Some(proof) = certificates.http_proof(visit.host, path) =>
        {
            return Admitted::OwnChallenge(proof);
        }
        _ if live.no_site.source.is_some() && visit.target.is_acme_challenge() => {
            return Admitted::Challenge;
        }
        _ => return site.map_or_else(Admitted::Answered, |_| Admitted::Site),
    })
}

/// Leaves the request with one valid Host, or with none on HTTP/1.0, and returns it.
fn settle_host(head: &mut Parts) -> Result<&str, StatusCode> {
    let mut given = head.headers.get_all(HOST).iter();
    let (field, is_repeated) = (given.next(), given.next().is_some());
    let is_malformed = |host: &HeaderValue| !host.to_str().is_ok_and(host::is_valid);
    let is_missing = field.is_none() && head.version == Version::HTTP_11;
    if is_repeated || is_missing || field.is_some_and(is_malformed) {
        return Err(StatusCode::BAD_REQUEST);
    }
    match head.uri.authority().map(http::uri::Authority::as_str) {
        // A target's authority overrides Host (RFC 9112 3.2.2), but on HTTP/2 they must agree.
        Some(authority) => {
            let differs = field
                .is_some_and(|host| !host.as_bytes().eq_ignore_ascii_case(authority.as_bytes()));
            if !host::is_valid(authority) || differs && head.version == Version::HTTP_2 {
                return Err(StatusCode::BAD_REQUEST);
            }
            head.headers.insert(
                HOST,
                HeaderValue::from_str(authority).map_err(|_| StatusCode::BAD_REQUEST)?,
            );
        }
        None if field.is_none() && head.version == Version::HTTP_2 => {
            return Err(StatusCode::BAD_REQUEST);
        }
        None => {}
    }
    Ok(crate::message::host(head))
}
