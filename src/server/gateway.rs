//! The path of one request: pick the site, run the layer's code around its origin, record it.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use http::header::LOCATION;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body::Body as _;
use hyper::body::Incoming;
use tokio::time::Instant;

use super::connection::Client;
use super::request::{Summary, settle_host};
use super::response::{OpenRequest, Outgoing};
use crate::layer::exchange::{self, Exchange};
use crate::layer::{ResponseBody, answer};
use crate::origin::{Body, Failure, Origin, Visit};
use crate::pattern::host::split_port;
use crate::pattern::path::{CleanPath, join_target};
use crate::snapshot::Snapshot;

const ACME_CHALLENGES: &str = "/.well-known/acme-challenge/";

type Reply = Response<ResponseBody<Body>>;

/// Every failure becomes a response.
pub(super) fn handle(
    client: Rc<Client>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<Outgoing>, Infallible>> {
    let open = OpenRequest::new(client);
    let (mut head, body) = request.into_parts();
    async move {
        let client = &*open.0;
        let shared = &*client.worker.shared;
        let snapshot = shared.snapshot.load_full();
        let (policy, server) = (&snapshot.policy, &snapshot.server);
        client.may_be_sending.set(!body.is_end_stream());
        // On HTTP/1.0, closing the connection is how a response says that it is complete.
        client.activity.needs_reset.set(head.version == Version::HTTP_10);
        let site = settle_host(&mut head)
            .and_then(|host| policy.site_for(host).ok_or(StatusCode::MISDIRECTED_REQUEST));
        let is_watched = server.access_log.is_some() || server.listeners.admin.is_some();
        let summary = is_watched.then(|| Summary::new(&head, &client.peer, server));
        let mut exchange = Exchange::default();
        let mut reply = match (before_any_site(&head, site, &snapshot, client), site) {
            (Some(reply), _) => reply,
            (None, Err(status)) => ResponseBody::own(answer::plain(status), &head.method),
            (None, Ok(site)) => {
                let redirect = https_redirect(&head, site, &snapshot, client);
                let answer;
                (exchange, answer) = Exchange::begin(policy, site, &mut head);
                match redirect.or(answer) {
                    Some(answer) => ResponseBody::own(answer, &head.method),
                    None => ask_origin(&mut head, body, site, &snapshot, client).await,
                }
            }
        };
        let applied = exchange.finish(policy, reply.status(), reply.headers_mut());
        if let Some(summary) = &summary {
            if let Some(log) = &*shared.access_log.load() {
                log.record(summary, policy, site.ok(), &applied, &reply);
            }
            if server.listeners.admin.is_some() {
                shared.metrics.record(summary, policy, site.ok(), &applied, reply.status());
            }
        }
        let site = site.ok().map(|site| Arc::clone(&policy.sites[site].name));
        Ok(reply.map(|body| Outgoing { body, request: open, site }))
    }
}

/// The requests that are for the server itself, whichever host they name.
fn before_any_site(
    head: &Parts,
    site: Result<usize, StatusCode>,
    snapshot: &Snapshot,
    client: &Client,
) -> Option<Reply> {
    let own = |response| Some(ResponseBody::own(response, &head.method));
    match head.uri.path() {
        _ if head.method == Method::CONNECT => own(answer::read_only()),
        _ if site == Err(StatusCode::BAD_REQUEST) => None,
        "*" if head.method == Method::OPTIONS => own(answer::text(StatusCode::OK, Bytes::new())),
        path if !path.starts_with('/') => own(answer::plain(StatusCode::BAD_REQUEST)),
        path => {
            let webroot = snapshot.acme.as_ref().filter(|_| is_acme_challenge(path))?;
            Some(webroot.serve(head).unwrap_or_else(|failure| {
                failed(&failure, webroot.path.display(), &head.method, client)
            }))
        }
    }
}

fn is_acme_challenge(path: &str) -> bool {
    path.starts_with(ACME_CHALLENGES)
        && CleanPath::new(path).as_bytes().starts_with(ACME_CHALLENGES.as_bytes())
}

fn https_redirect(
    head: &Parts,
    site: usize,
    snapshot: &Snapshot,
    client: &Client,
) -> Option<Response<Bytes>> {
    if !snapshot.routes[site].redirect_https
        || client.peer.is_https(&head.headers, &snapshot.server)
        || is_acme_challenge(head.uri.path())
    {
        return None;
    }
    // A client that named no port came by port 80, however that is mapped, and so leaves by 443.
    let (name, port) = split_port(exchange::host(head));
    let tls_port = client
        .worker
        .shared
        .tls_port
        .filter(|&tls| tls != 443 && port.is_some_and(|port| port != "80"));
    let port = tls_port.map(|port| format!(":{port}")).unwrap_or_default();
    let target = join_target(head.uri.path(), head.uri.query());
    let location = HeaderValue::try_from(format!("https://{name}{port}{target}").into_bytes());
    let Some(location) = location.ok().filter(|_| !name.is_empty()) else {
        return Some(answer::plain(StatusCode::BAD_REQUEST));
    };
    let mut response = answer::text(StatusCode::PERMANENT_REDIRECT, Bytes::new());
    response.headers_mut().insert(LOCATION, location);
    Some(response)
}

async fn ask_origin(
    head: &mut Parts,
    body: Incoming,
    site: usize,
    snapshot: &Snapshot,
    client: &Client,
) -> Reply {
    let shared = &client.worker.shared;
    let name = &snapshot.policy.sites[site].name;
    match &snapshot.routes[site].origin {
        Origin::Folder(folder) => folder.serve(head).unwrap_or_else(|failure| {
            failed(
                &failure,
                format_args!("site {name}: root {}", folder.path.display()),
                &head.method,
                client,
            )
        }),
        Origin::Remote(remote) => {
            let visit = Visit {
                peer: &client.peer,
                worker: client.worker.index,
                server: &snapshot.server,
                daemon: &shared.name,
            };
            let started = snapshot.server.listeners.admin.map(|_| Instant::now());
            match remote.forward(head, body, visit).await {
                Ok((response, tunnel)) => {
                    started
                        .inspect(|started| shared.metrics.record_latency(name, started.elapsed()));
                    client.tunnel.set(tunnel);
                    response.map(ResponseBody::inner)
                }
                Err(failure) => failed(
                    &failure,
                    format_args!("site {name}: origin {}", remote.url),
                    &head.method,
                    client,
                ),
            }
        }
    }
}

/// The one place where a failure becomes a response.
fn failed(
    failure: &Failure,
    source: impl std::fmt::Display,
    method: &Method,
    client: &Client,
) -> Reply {
    if !matches!(failure, Failure::Request(status) if *status != StatusCode::LOOP_DETECTED) {
        client.worker.shared.say(format_args!("error: {source}: {failure}"));
    }
    ResponseBody::own(answer::plain(failure.status()), method)
}
