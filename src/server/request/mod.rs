//! The path of one request: admit, identify, decide, fetch, edit, record.

mod admit;
mod fetch;
mod identify;
mod outgoing;
pub(super) mod record;

use std::rc::Rc;
use std::sync::Arc;

use http::request::Parts;
use http::{Method, Request, Response};
use hyper::body::Incoming;

use self::admit::Admitted;
use self::outgoing::OpenRequest;
pub(super) use self::outgoing::Outgoing;
use self::record::Record;
use super::connection::Connection;
use super::services::Route;
use crate::fetch::{Body, Tunnel};
use crate::pattern::path::CleanPath;
use crate::policy::decision::Decision;
use crate::policy::visit::{Scheme, Visit};

pub(super) struct Reply {
    pub(super) response: Response<Outgoing>,
    /// What is to follow a 101.
    pub(super) tunnel: Option<Box<Tunnel>>,
}

/// What the later steps need of the earlier ones. It holds nothing of the snapshot but this site's
/// route, so a request that waits keeps no replaced policy alive.
struct Context {
    route: Arc<Route>,
    path: CleanPath,
    scheme: Scheme,
    decision: Decision,
    /// `None` where there is neither a log nor metrics.
    record: Option<Box<Record>>,
}

/// Every failure becomes a response.
pub(super) fn handle(
    connection: Rc<Connection>,
    request: Request<Incoming>,
) -> impl Future<Output = Reply> {
    let mut open = OpenRequest::new(connection);
    let (mut head, body) = request.into_parts();
    async move {
        let mut context = begin(&mut head, &open.connection);

        let (mut response, tunnel) = match context.decision.prepare(&mut head) {
            Some(answer) => (answer.map(Body::Memory), None),
            None => fetch::fetch(&mut head, body, &context, &mut open).await,
        };
        // hyper's HTTP/2 server sends whatever body it is given.
        if head.method == Method::HEAD && !matches!(response.body(), Body::Remote(_)) {
            *response.body_mut() = Body::EMPTY;
        }

        let applied = context.decision.edit(response.status(), response.headers_mut());

        // The record is written when the body is dropped: after its last byte, or the abort.
        if let Some(record) = &mut context.record {
            record.add_response(&response, applied);
        }
        let (site, record) = (Arc::clone(&context.route.name), context.record);
        Reply {
            response: response.map(|body| Outgoing { body, site, _record: record, open }),
            tunnel,
        }
    }
}

/// The steps that need no waiting, all under one snapshot.
fn begin(head: &mut Parts, connection: &Connection) -> Context {
    let shared = &connection.worker.shared;
    let live = shared.live.load();

    let site = admit::site(head, &live.policy);
    let scheme = identify::scheme(head, connection, &live.server);
    let visit = Visit::of(site.unwrap_or_default(), scheme, head);

    let site_route = site.map_or(&live.no_site, |site| &live.routes[site]);
    let (route, decision) = match admit::admit(head, site, &visit, &live) {
        Admitted::Site => (site_route, live.policy.decide(&visit)),
        Admitted::Challenge => (&live.no_site, Decision::default()),
        Admitted::Answered(status) => (site_route, Decision::answering(status)),
    };

    let record = live.server.is_observed().then(|| {
        let client = identify::client(head, connection, &live.server);
        Record::begin(head, client, visit.agent.known(), site_route, shared)
    });
    Context { route: Arc::clone(route), path: visit.target.path, scheme, decision, record }
}
