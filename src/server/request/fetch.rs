//! Fetch: ask the site's origin or folder, and turn a failure into a response.

use http::StatusCode;
use http::request::Parts;
use hyper::body::Incoming;
use tokio::time::Instant;

use super::Context;
use super::outgoing::OpenRequest;
use crate::fetch::{Body, Failure, Fetched, Sender, Source, Upload, Via};
use crate::message::answer;
use crate::policy::visit::Scheme;

pub(super) async fn fetch(
    head: &mut Parts,
    body: Incoming,
    context: &Context,
    open: &mut OpenRequest,
) -> Fetched {
    let (route, shared) = (&*context.route, open.connection.worker.shared);
    let refuse = |status| (answer::plain(status).map(Body::Memory), None);
    let Some(source) = &route.source else { return refuse(StatusCode::MISDIRECTED_REQUEST) };
    let is_remote = matches!(source, Source::Remote(_));
    if !open.begin_fetch(source.most_at_once(), route.server.timeouts.origin_response).await {
        shared
            .messages
            .warning(format_args!("{route}a request waited too long behind others, and got 503"));
        return refuse(StatusCode::SERVICE_UNAVAILABLE);
    }
    let connection = &*open.connection;
    let multiplexer = connection.activity().multiplexer.get();
    let sender = Sender {
        worker: connection.worker.index,
        timeouts: &route.server.timeouts,
        turn: Some(&connection.fetches.turn),
        first_read: multiplexer.map_or(usize::MAX, |it| it.first_read(connection.fetches.open())),
    };
    let via = Via {
        peer: &connection.peer,
        is_https: context.scheme == Scheme::Https,
        sender,
        server: &route.server,
        daemon: &shared.name,
    };
    let started = (is_remote && route.server.listeners.admin.is_some()).then(Instant::now);
    match source.fetch(head, &context.path, Upload::new(body), via).await {
        Ok(fetched) => {
            started
                .inspect(|started| shared.metrics.record_latency(&route.name, started.elapsed()));
            // It may stay open for hours, and must not keep the connection's other requests waiting.
            if matches!(fetched.0.body(), Body::Remote(body) if body.is_event_stream) {
                open.end_fetch();
            }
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
