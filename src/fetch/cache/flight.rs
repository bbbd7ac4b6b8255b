//! A request to the origin whose response may be stored, and the clients that wait for it.
//!
//! The body is read by a task of its own, at the origin's pace, so no slow client holds up another.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::OptionFuture;
use futures_util::stream;
use http::Response;
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::{oneshot, watch};
use tokio::time::{Sleep, sleep};

use super::cached::Cached;
use crate::fetch::store::Store;
use crate::fetch::{Body, Failure};
use crate::layer::ResponseBody;
use crate::message::tally::Claim;

/// The most that a client is given at once of a body that is still arriving.
const CHUNK: usize = 32 * 1024;
/// A body of unknown length may be a stream with no end. This is how long it is waited for by a
/// client that did not ask for it, and read once the client that did has left.
pub(super) const ENDS_WITHIN: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) enum Progress {
    #[default]
    Asking,
    /// The origin gave no answer, or a 5xx.
    Failed,
    Arriving(Arrival),
    /// With the bytes as they came.
    Whole(Arc<Cached>, Bytes),
}

#[derive(Debug)]
pub(super) struct Arrival {
    pub(super) head: Arc<Cached>,
    pub(super) length: Option<u64>,
    bytes: Vec<u8>,
    /// The bytes count as held for as long as a client has yet to read them.
    claims: Vec<Claim>,
}

/// What follows the bytes that were gathered, if they are not the whole body.
pub(super) type Rest = Result<Body, Failure>;

impl Progress {
    pub(super) fn arriving(head: Arc<Cached>, length: Option<u64>, store: &Store) -> Self {
        let room = length.unwrap_or(0) as usize;
        let (bytes, claims) = (Vec::with_capacity(room), vec![store.held.claim(room)]);
        Self::Arriving(Arrival { head, length, bytes, claims })
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Asking | Self::Failed => &[],
            Self::Arriving(arrival) => &arrival.bytes,
            Self::Whole(_, bytes) => bytes,
        }
    }
}

/// Reads a body to its end, which `whole` turns into what is stored. One that breaks off or proves
/// too large is left to the client that asked for it.
pub(super) fn gather(
    mut body: Body,
    progress: watch::Sender<Progress>,
    store: Arc<Store>,
    whole: impl FnOnce(Bytes) -> Arc<Cached> + 'static,
) -> oneshot::Receiver<Rest> {
    let (mut leave, rest) = oneshot::channel();
    let has_length = body.size_hint().exact().is_some();
    tokio::task::spawn_local(async move {
        body.limit_chunks(usize::MAX);
        let (mut length, mut grace) = (0, pin!(None::<Sleep>));
        loop {
            let is_left = grace.is_some();
            let frame = tokio::select! {
                frame = body.frame() => frame,
                () = leave.closed(), if !has_length && !is_left => {
                    grace.set(Some(sleep(ENDS_WITHIN)));
                    continue;
                }
                Some(()) = OptionFuture::from(grace.as_mut().as_pin_mut()) => return,
            };
            let chunk = match frame {
                Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
                Some(Err(failure)) => return drop(leave.send(Err(failure))),
                None => break,
            };
            length += chunk.len() as u64;
            if !has_length && (!store.takes(length) || !store.has_room(chunk.len())) {
                let rest = ResponseBody::resumed(chunk, Some(Box::pin(body)));
                return drop(leave.send(Ok(Body::Resumed(rest.into()))));
            }
            progress.send_modify(|progress| {
                if let Progress::Arriving(arrival) = progress {
                    arrival.bytes.extend_from_slice(&chunk);
                    arrival.claims.extend((!has_length).then(|| store.held.claim(chunk.len())));
                }
            });
        }
        progress.send_modify(|progress| {
            if let Progress::Arriving(arrival) = progress {
                arrival.claims.clear();
                let bytes = store.hold(std::mem::take(&mut arrival.bytes));
                *progress = Progress::Whole(whole(bytes.clone()), bytes);
            }
        });
    });
    rest
}

/// A response that passes the body on as it arrives.
pub(super) fn follow(
    head: &Cached,
    length: Option<u64>,
    progress: watch::Receiver<Progress>,
    rest: Option<oneshot::Receiver<Rest>>,
) -> Response<Body> {
    let reader = Reader { progress, sent: 0, rest, body: None };
    let frames = stream::unfold(reader, async |mut it| Some((it.next().await?, it)));
    let mut response = Response::new(Body::Arriving(StreamBody::new(frames).boxed_unsync()));
    (*response.status_mut(), *response.headers_mut()) = (head.status, head.fields.clone());
    response.headers_mut().extend(length.map(|it| (http::header::CONTENT_LENGTH, it.into())));
    response
}

struct Reader {
    progress: watch::Receiver<Progress>,
    sent: usize,
    rest: Option<oneshot::Receiver<Rest>>,
    body: Option<Body>,
}

impl Reader {
    async fn next(&mut self) -> Option<Result<Frame<Bytes>, Failure>> {
        if self.body.is_none() {
            let has_news =
                |it: &Progress| it.bytes().len() > self.sent || matches!(it, Progress::Whole(..));
            if let Ok(progress) = self.progress.wait_for(has_news).await {
                let chunk =
                    Bytes::copy_from_slice(progress.bytes()[self.sent..].chunks(CHUNK).next()?);
                self.sent += chunk.len();
                return Some(Ok(Frame::data(chunk)));
            }
            // What was gathered is let go, however long the rest takes.
            self.progress = watch::channel(Progress::Failed).1;
            match self.rest.take().and_then(|mut rest| rest.try_recv().ok()) {
                Some(Ok(body)) => self.body = Some(body),
                Some(Err(failure)) => return Some(Err(failure)),
                None => return Some(Err(Failure::Unusable("the origin broke off"))),
            }
        }
        self.body.as_mut()?.frame().await
    }
}
