//! Fetch: ask the site's origin or folder, and turn a failure into a response.

use http::StatusCode;
use http::request::Parts;
use tokio::time::Instant;

use super::Context;
use super::outgoing::OpenRequest;
use crate::fetch::cache::{Asker, Outcome};
use crate::fetch::{
    Body, Failure, Fetched, Folder, Found, Packing, Peer, Remote, Sender, Source, Upload, Via,
};
use crate::message::answer;
use crate::policy::Policy;
use crate::policy::decision::{Answer, Decision};
use crate::policy::hosting::lookup::exact_page;
use crate::policy::visit::{Scheme, Visit};

/// The file that a request gets. With none, the decision has an answer.
pub(super) type Looked = Result<Option<Box<Found>>, Failure>;

/// Finishes the decision for a folder. With no `policy`, it is `acme_webroot`.
pub(super) fn look(
    folder: &Folder,
    policy: Option<&Policy>,
    head: &Parts,
    visit: &Visit<'_>,
    decision: &mut Decision,
) -> Looked {
    if !answer::is_read(&head.method) {
        decision.answer.get_or_insert(Answer::Status(StatusCode::METHOD_NOT_ALLOWED));
        return Ok(None);
    }
    folder
        .look(|find| match policy {
            Some(policy) => policy.look_up(visit, decision, find),
            None => exact_page(&visit.target.path, find),
        })
        .map(|found| found.map(Box::new))
}

pub(super) async fn fetch(
    head: &mut Parts,
    upload: Upload,
    context: &mut Context,
    open: &mut OpenRequest,
) -> Fetched {
    let refuse = |status| (answer::plain(status).map(Body::Memory), None);
    let looked = std::mem::replace(&mut context.looked, Ok(None));
    let Some(source) = &context.route.source else {
        return refuse(StatusCode::MISDIRECTED_REQUEST);
    };
    let (shared, route) = (open.connection.worker.shared, &context.route);
    let report = |failure: &Failure| {
        // The client's own fault is nothing for the operator to mend, but a loop is.
        if !matches!(failure, Failure::Request(status) if *status != StatusCode::LOOP_DETECTED) {
            shared.messages.error(format_args!("{route}{source}: {failure}"));
        }
    };
    let fetched = match source {
        Source::Folder(folder, packing) => match looked {
            Ok(Some(found)) => {
                let packing = if context.decision.forbids_packing(found.fields()) {
                    Packing::None
                } else {
                    *packing
                };
                folder.serve(*found, head, packing).await.map(|response| (response, None))
            }
            other => Err(other.err().unwrap_or(Failure::Request(StatusCode::NOT_FOUND))),
        },
        Source::Remote(remote, cache) => {
            let (peer, server) = (&open.connection.peer, &context.route.server);
            let cache = cache.as_ref().map(|cache| {
                let (is_tls, is_trusted) = (peer.is_tls, server.trusts(peer.address));
                let patience = server.timeouts.origin_response;
                (cache, Asker { is_tls, is_trusted, decision: &context.decision, patience })
            });
            if let Some((cache, asker)) = cache
                && let Some(response) = cache.hit(head, &upload, asker).await
            {
                context.record.iter_mut().for_each(|it| it.cache = Some(Outcome::Hit));
                return (response, None);
            }
            if !open.begin_fetch(source.most_at_once(), &context.route).await {
                return refuse(StatusCode::SERVICE_UNAVAILABLE);
            }
            let mut ask = async |head: &mut Parts, upload| {
                forward(remote, head, upload, None, context, open).await
            };
            match cache {
                Some((cache, asker)) => {
                    let fetching = Box::pin(cache.miss(head, upload, asker, ask, report));
                    fetching.await.map(|(fetched, outcome)| {
                        context.record.iter_mut().for_each(|it| it.cache = Some(outcome));
                        fetched
                    })
                }
                None => ask(head, upload).await,
            }
        }
    };
    fetched.inspect_err(report).unwrap_or_else(|failure| refuse(failure.status()))
}

/// `peer` stands in for the client, in a request of crawlgate's own.
pub(super) async fn forward(
    remote: &Remote,
    head: &mut Parts,
    upload: Upload,
    peer: Option<&Peer>,
    context: &Context,
    open: &mut OpenRequest,
) -> Result<Fetched, Failure> {
    let (route, shared) = (&*context.route, open.connection.worker.shared);
    let connection = &*open.connection;
    let multiplexer = connection.activity().multiplexer.get();
    let sender = Sender {
        worker: connection.worker.index,
        timeouts: &route.server.timeouts,
        turn: Some(&connection.fetches.turn),
        first_read: multiplexer.map_or(usize::MAX, |it| it.first_read(connection.fetches.open())),
    };
    let via = Via {
        peer: peer.unwrap_or(&connection.peer),
        is_https: peer.map_or(context.scheme == Scheme::Https, |it| it.is_tls),
        sender,
        server: &route.server,
        daemon: &shared.name,
    };
    let started = route.server.listeners.admin.is_some().then(Instant::now);
    let fetched = remote.forward(head, upload, via).await?;
    started.inspect(|started| shared.metrics.record_latency(&route.name, started.elapsed()));
    // It may stay open for hours, and must not keep the connection's other requests waiting.
    if matches!(fetched.0.body(), Body::Remote(body) if body.is_event_stream) {
        open.end_fetch();
    }
    Ok(fetched)
}
