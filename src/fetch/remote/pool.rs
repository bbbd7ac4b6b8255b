//! Idle connections to one origin, and sending a request over one of them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use tokio::time::Instant;

use super::body::RemoteBody;
use super::connection::Connection;
use super::endpoint::Endpoint;
use super::upload::{Progress, Upload, response_limit};
use crate::config::settings::Timeouts;
use crate::fetch::Body;
use crate::fetch::Failure;
use crate::pattern::media;

/// For each worker. More connections than this are closed as they fall idle.
const MOST_IDLE: usize = 512;
/// Below the 60 s and more after which most servers and load balancers close theirs.
const LONGEST_IDLE: Duration = Duration::from_secs(30);
/// For a request that cannot be sent again. gunicorn closes after 2 s, Node and Apache after 5 s,
/// and a request that crosses that close is lost.
const SURELY_OPEN: Duration = Duration::from_millis(1500);
/// Even a busy connection is replaced in the end, so that a change in DNS takes effect.
const LONGEST_LIFE: Duration = Duration::from_secs(300);

/// A connection, with the times that decide when it is retired.
pub(super) struct Pooled {
    pub(super) connection: Box<Connection>,
    opened: Instant,
    last_request: Instant,
}

/// One worker's idle connections. Only the sweep ever contends for the lock.
#[derive(Default)]
pub(super) struct IdleList(Mutex<Vec<Pooled>>);

impl IdleList {
    /// Keeps a connection whose response has ended, if it can take another request.
    pub(super) fn put(&self, mut pooled: Pooled) {
        if pooled.last_request < pooled.opened + LONGEST_LIFE && pooled.connection.is_ready() {
            let mut idle = self.lock();
            if idle.len() < MOST_IDLE {
                idle.push(pooled);
            }
        }
    }

    fn take(&self) -> Option<Pooled> {
        std::iter::from_fn(|| self.lock().pop())
            .find_map(|mut pooled| pooled.connection.is_ready().then_some(pooled))
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Pooled>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Pool {
    endpoint: Endpoint,
    idle_lists: Vec<Arc<IdleList>>,
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.endpoint.fmt(f)
    }
}

impl Pool {
    pub(crate) fn new(endpoint: Endpoint, workers: usize) -> Self {
        Self { endpoint, idle_lists: std::iter::repeat_with(Arc::default).take(workers).collect() }
    }

    /// Sends `head`, with a path as its target and its own Host, from the runtime of `worker`.
    pub(crate) async fn send(
        &self,
        worker: usize,
        head: &Parts,
        mut upload: Upload,
        timeouts: &Timeouts,
    ) -> Result<Response<Body>, Failure> {
        let idle_list = &self.idle_lists[worker];
        let progress = upload.progress();
        let is_repeatable = upload.is_empty() && head.method.is_idempotent();
        let mut reused =
            idle_list.take().filter(|it| is_repeatable || it.last_request.elapsed() < SURELY_OPEN);
        loop {
            // An origin may close an idle connection just as it is reused (RFC 9112 9.3.1).
            let may_retry = reused.is_some() && is_repeatable;
            let mut pooled = match reused.take() {
                Some(pooled) => pooled,
                None => Box::pin(self.open(timeouts)).await?,
            };
            let sent = Instant::now();
            pooled.last_request = sent;
            progress.iter().for_each(Progress::begin);
            let request = Request::from_parts(head.clone(), std::mem::take(&mut upload));
            let limit = || {
                progress
                    .as_ref()
                    .map_or_else(|| response_limit(sent, timeouts), |it| it.limit(timeouts))
            };
            match pooled.connection.send(request, limit).await {
                Ok(response) => return Ok(streaming(response, pooled, idle_list, timeouts)),
                Err(failure) if may_retry && failure.is_silence() => {}
                Err(_) if progress.as_ref().is_some_and(Progress::client_failed) => {
                    return Err(Failure::Request(StatusCode::BAD_REQUEST));
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Closes the connections that the origin has closed or that have been idle for long.
    pub(crate) fn sweep(&self) {
        let now = Instant::now();
        for idle_list in &self.idle_lists {
            idle_list.lock().retain_mut(|pooled| {
                now < pooled.last_request + LONGEST_IDLE && pooled.connection.is_ready()
            });
        }
    }

    async fn open(&self, timeouts: &Timeouts) -> Result<Pooled, Failure> {
        let connection = self.endpoint.connect(timeouts.origin_connect).await?;
        let now = Instant::now();
        Ok(Pooled { connection, opened: now, last_request: now })
    }
}

fn streaming(
    response: Response<Incoming>,
    pooled: Pooled,
    idle_list: &Arc<IdleList>,
    timeouts: &Timeouts,
) -> Response<Body> {
    let has_no_length = http_body::Body::size_hint(response.body()).exact().is_none();
    let is_event_stream = |value: &http::HeaderValue| {
        media::essence(value.as_bytes()).eq_ignore_ascii_case(b"text/event-stream")
    };
    let patience =
        match has_no_length && response.headers().get(CONTENT_TYPE).is_some_and(is_event_stream) {
            true => (timeouts.stream_idle, "stream_idle"),
            false => (timeouts.origin_stall, "origin_stall"),
        };
    response.map(|incoming| {
        Body::Remote(RemoteBody::new(incoming, pooled, Arc::clone(idle_list), patience))
    })
}
