//! Identify: where a request really comes from. Only a trusted proxy is believed about that.

use std::net::{IpAddr, SocketAddr};

use http::request::Parts;

use crate::config::settings::ServerSettings;
use crate::pattern::field;
use crate::policy::visit::Scheme;
use crate::server::connection::Connection;
use crate::server::services::Live;

/// The client: the last address before the trusted proxies that the request came through.
pub(super) fn client(head: &Parts, connection: &Connection, server: &ServerSettings) -> IpAddr {
    let mut client = connection.peer.address;
    if !server.trusts(client) {
        return client;
    }
    let lines = head.headers.get_all("x-forwarded-for").iter().rev();
    for hop in lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(',')).map(str::trim) {
        let Ok(address) = hop.parse().or_else(|_| hop.parse().map(|it: SocketAddr| it.ip())) else {
            break;
        };
        client = IpAddr::to_canonical(&address);
        if !server.trusts(client) {
            break;
        }
    }
    client
}

/// The scheme that the client used, here or to a trusted proxy.
pub(super) fn scheme(head: &Parts, connection: &Connection, live: &Live) -> Scheme {
    let (peer, server, shared) = (&connection.peer, &live.server, connection.worker.shared);
    let awaits = |acme| shared.certificates.awaits(crate::message::host(head), acme);
    let claimed = server.trusts(peer.address).then(|| head.headers.get("x-forwarded-proto"));
    let first = claimed.flatten().and_then(|line| field::split(line.as_bytes(), b',').next());
    match first.map_or(peer.is_tls, |scheme| scheme.eq_ignore_ascii_case(b"https")) {
        true => Scheme::Https,
        false if live.acme.as_deref().is_some_and(awaits) => Scheme::HttpOnly,
        false => Scheme::Http { tls_port: shared.tls_port },
    }
}
