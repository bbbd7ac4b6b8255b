//! Fetch: ask the site's origin or folder, and turn a failure into a response.

use http::StatusCode;
use http::request::Parts;
use hyper::body::Incoming;
use tokio::time::Instant;

use super::Context;
use crate::fetch::{Body, Failure, Fetched, Source, Upload, Via};
use crate::message::answer;
use crate::policy::visit::Scheme;
use crate::server::connection::Connection;

pub(super) async fn fetch(
    head: &mut Parts,
    body: Incoming,
    context: &Context,
    connection: &Connection,
) -> Fetched {
    let (route, shared) = (&*context.route, &connection.worker.shared);
    let refuse = |status| (answer::plain(status).map(Body::Memory), None);
    let Some(source) = &route.source else { return refuse(StatusCode::MISDIRECTED_REQUEST) };
    let via = Via {
        peer: &connection.peer,
        is_https: context.scheme == Scheme::Https,
        worker: connection.worker.index,
        server: &route.server,
        daemon: &shared.name,
    };
    let is_timed = route.server.listeners.admin.is_some() && matches!(source, Source::Remote(_));
    let started = is_timed.then(Instant::now);
    match source.fetch(head, &context.path, Upload::new(body), via).await {
        Ok(fetched) => {
            started
                .inspect(|started| shared.metrics.record_latency(&route.name, started.elapsed()));
            fetched
        }
        // The client's own fault is nothing for the operator to mend, but a loop is.
        Err(Failure::Request(status)) if status != StatusCode::LOOP_DETECTED => refuse(status),
        Err(failure) => {
            shared.messages.error(format_args!("{route}{source}: {failure}"));
            refuse(failure.status())
        }
    }
}
