//! All that a decision depends on.

use http::header::USER_AGENT;
use http::request::Parts;

use super::ids::SiteId;
use crate::message;
use crate::pattern::path::Target;
use crate::robots::agent::Agent;

/// One request, with each of its parts worked out at most once.
#[derive(Debug)]
pub(crate) struct Visit<'a> {
    pub(crate) site: SiteId,
    /// As the client sent it, with any port. Empty where there is none.
    pub(crate) host: &'a str,
    pub(crate) scheme: Scheme,
    pub(crate) target: Target<'a>,
    pub(crate) agent: Agent<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scheme {
    Https,
    /// With the port that HTTPS is served on, where that is known.
    Http {
        tls_port: Option<u16>,
    },
}

impl<'a> Visit<'a> {
    pub(crate) fn of(site: SiteId, scheme: Scheme, request: &'a Parts) -> Self {
        Self {
            site,
            host: message::host(request),
            scheme,
            target: Target::new(request.uri.path(), request.uri.query()),
            agent: Agent::new(request.headers.get(USER_AGENT).map_or(b"", |it| it.as_bytes())),
        }
    }

    /// A crawler's request over HTTPS, as the commands and the lints imagine one. `target` is a
    /// path and query.
    pub(crate) fn by(crawler: &'a str, site: SiteId, target: &'a str) -> Self {
        let (target, agent) = (Target::parse(target), Agent::new(crawler.as_bytes()));
        Self { site, host: "", scheme: Scheme::Https, target, agent }
    }
}
