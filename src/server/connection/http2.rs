//! HTTP/2 to clients, with a limit on each stream that the client stops reading.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::Instant;

use super::batch::Batched;
use super::{Connection, LARGEST_HEAD};
use crate::fetch::alarm::Alarm;
use crate::server::request;

/// The least that RFC 9113 6.5.2 recommends. Each stream may hold an origin connection.
const MOST_STREAMS: u32 = 100;
/// Once this much of a stream waits for the client, its origin is read no further.
const SEND_BUFFER: usize = 64 * 1024;

tokio::task_local! {
    /// Since when this stream has waited for the client to take what its body gave.
    static UNTAKEN_SINCE: Cell<Option<Instant>>;
}

pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
    client: Rc<Connection>,
) -> io::Result<()> {
    let waker = std::future::poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    client.activity.multiplexer.get_or_init(|| waker);
    let service = service_fn(|request| {
        request::handle(Rc::clone(&client), request).map(|it| Ok::<_, Infallible>(it.response))
    });
    let mut batched = Batched::new(stream, |stream| {
        http2::Builder::new(Streams { stall: client.activity.timeouts.client_stall })
            .max_concurrent_streams(MOST_STREAMS)
            .max_header_list_size(LARGEST_HEAD as u32)
            .max_send_buf_size(SEND_BUFFER)
            .serve_connection(TokioIo::new(stream), service)
    });
    client
        .supervise(&mut batched, |mut it| Pin::new(&mut it.connection).graceful_shutdown())
        .await?
}

/// A response's body says here whether it has just given data, or is waiting for its origin.
pub(in crate::server) fn note_turn(is_clients: bool) {
    // Outside a stream's task, as on HTTP/1.1, the socket itself shows a stall.
    let _ = UNTAKEN_SINCE.try_with(|since| since.set(is_clients.then(Instant::now)));
}

/// Runs each stream as a task. A closed flow-control window blocks no write, so only here can a
/// stalled stream be seen; ending its task resets it and frees its origin.
#[derive(Debug, Clone, Copy)]
struct Streams {
    stall: Duration,
}

impl<F: Future<Output = ()> + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        let stall = self.stall;
        let mut stream = Box::pin(stream);
        let mut alarm = Alarm::default();
        let watched = std::future::poll_fn(move |cx| {
            match (stream.as_mut().poll(cx), UNTAKEN_SINCE.with(Cell::get)) {
                (Poll::Pending, Some(since)) => alarm.poll_until(since + stall, cx),
                (outcome, _) => outcome,
            }
        });
        tokio::task::spawn_local(UNTAKEN_SINCE.scope(Cell::new(None), watched));
    }
}
