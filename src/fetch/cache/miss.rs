//! A request that no fresh response answers: pass it on, wait for another's, or fetch and store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{CONTENT_LOCATION, COOKIE, HOST, LOCATION, RANGE};
use http::request::Parts;
use http::{Method, Response, StatusCode};
use http_body::Body as _;
use tokio::sync::{oneshot, watch};
use tokio::time::{timeout, timeout_at};
use url::{Position, Url};

use super::cached::Cached;
use super::flight::{self, Progress, Rest};
use super::shelf::{Ticket, Turn};
use super::{Asker, Cache, Outcome, freshness, is_for_cache, target};
use crate::fetch::{Body, Failure, Fetched, Upload};
use crate::pattern::path::Buffer;

/// A body that is whole by then goes out from the store, packed. A slower one goes out as it comes.
const GATHERED_WITHIN: Duration = Duration::from_millis(100);
/// A request waits again if the one that it waited for was cancelled, or was for another variant.
const MOST_WAITS: usize = 3;

/// Sends a request to the origin.
pub(crate) trait Forward:
    AsyncFnMut(&mut Parts, Upload) -> Result<Fetched, Failure>
{
}
impl<F: AsyncFnMut(&mut Parts, Upload) -> Result<Fetched, Failure>> Forward for F {}

struct Miss<'a> {
    cache: &'a Cache,
    request: &'a Parts,
    asker: Asker<'a>,
    key: Buffer,
}

type Answered = (Response<Body>, Outcome);

impl Cache {
    /// `hidden` is told of a failure that the client is spared.
    pub(crate) async fn miss(
        &self,
        request: &mut Parts,
        upload: Upload,
        asker: Asker<'_>,
        mut forward: impl Forward,
        hidden: impl FnOnce(&Failure),
    ) -> Result<(Fetched, Outcome), Failure> {
        let key = self.key(target(request), &request.headers, asker);
        if !is_for_cache(request, &upload) {
            let changes = (!request.method.is_safe()).then(|| request.clone());
            let (response, tunnel) = forward(request, upload).await?;
            if let Some(request) = changes.filter(|_| response.status().as_u16() < 400) {
                // RFC 9111 4.4.
                let named = [LOCATION, CONTENT_LOCATION].into_iter().filter_map(|name| {
                    own_target(response.headers().get(name)?.to_str().ok()?, &request)
                });
                let named = named.map(|target| self.key(&target, &request.headers, asker));
                named.chain([key]).for_each(|key| self.shelf.forget(&key));
            }
            return Ok(((Outcome::Bypass.mark(response), tunnel), Outcome::Bypass));
        }
        self.shelf.store.misses.inc();
        let miss = Miss { cache: self, request, asker, key };
        let answered = miss.answer(forward).await;
        let is_down = answered.as_ref().map_or_else(
            |failure| !matches!(failure, Failure::Request(_)),
            |(response, outcome)| *outcome == Outcome::Miss && says_down(response.status()),
        );
        let (response, outcome) = match is_down.then(|| miss.stand_in()).flatten() {
            Some(cached) => {
                answered.as_ref().err().map(hidden);
                (miss.respond(&cached).await, Outcome::Stale)
            }
            None => answered?,
        };
        Ok(((outcome.mark(response), None), outcome))
    }
}

impl Miss<'_> {
    async fn answer(&self, mut forward: impl Forward) -> Result<Answered, Failure> {
        let (request, fields) = (self.request, &self.request.headers);
        // These bring no whole body, or none that may be kept.
        if request.method == Method::HEAD
            || fields.contains_key(RANGE)
            || freshness::forbids_storing(fields)
        {
            let (response, _) = forward(&mut request.clone(), Upload::default()).await?;
            let status = response.status();
            let is_withdrawn = matches!(status.as_u16(), 301 | 308 | 401 | 403 | 404 | 410);
            if is_withdrawn && self.stored().is_some_and(|it| it.status != status) {
                self.cache.shelf.forget(&self.key);
            }
            return Ok((response, Outcome::Miss));
        }
        let deadline = tokio::time::Instant::now() + self.asker.patience;
        let mut waits = if freshness::oldest_wanted(fields).is_zero() { 0 } else { MOST_WAITS };
        let (mut has_failed, too_slow) = (false, |_| Failure::TooSlow("origin_response"));
        loop {
            let turn = self.cache.shelf.turn(&self.key, fields.contains_key(COOKIE), waits > 0);
            // Looked at after the turn is taken, as another request may have just stored one.
            let stored = self.stored();
            if let Some(cached) = stored.as_ref().filter(|it| self.is_fresh(it)) {
                return Ok((self.respond(cached).await, Outcome::Collapsed));
            }
            let progress = match turn {
                Turn::Ask(ticket, progress) => {
                    let asking = self.ask(stored, ticket, progress, forward);
                    // The wait for a request that failed counts against this one's time.
                    return match has_failed {
                        true => timeout_at(deadline, asking).await.map_err(too_slow)?,
                        false => asking.await,
                    };
                }
                Turn::Wait(progress) => progress,
            };
            let shared = timeout_at(deadline, self.share(progress.clone())).await;
            has_failed = matches!(*progress.borrow(), Progress::Failed);
            match shared.map_err(too_slow)? {
                Some(response) => return Ok((response, Outcome::Collapsed)),
                None if has_failed && let Some(cached) = self.stand_in() => {
                    return Ok((self.respond(&cached).await, Outcome::Stale));
                }
                None if has_failed || matches!(*progress.borrow(), Progress::Arriving(_)) => {
                    waits = 0;
                }
                None => waits -= 1,
            }
        }
    }

    async fn ask(
        &self,
        stale: Option<Arc<Cached>>,
        ticket: Ticket,
        progress: watch::Sender<Progress>,
        mut forward: impl Forward,
    ) -> Result<Answered, Failure> {
        let (mut sent, fields, asked) =
            (self.request.clone(), &self.request.headers, Instant::now());
        stale.iter().for_each(|it| it.revalidate(&mut sent.headers));
        let fail = || drop(progress.send_replace(Progress::Failed));
        let (response, _) = forward(&mut sent, Upload::default()).await.inspect_err(|_| fail())?;
        let status = response.status();
        if status == StatusCode::NOT_MODIFIED {
            // With nothing stored, it answers the client's own condition.
            let Some(stale) = stale else { return Ok((response, Outcome::Miss)) };
            if !stale.is_meant_by(response.headers()) {
                ticket.replace(Some(&stale), None);
                return Box::pin(self.ask(None, ticket, progress, forward)).await;
            }
            let renewed = Arc::new(stale.renewed(response.headers(), (fields, self.asker), asked));
            let kept = renewed.is_storable(fields).then(|| Arc::clone(&renewed));
            ticket.note_shared(kept.as_ref().is_some_and(|it| self.outlives_its_request(it)));
            // The 304's own fields may be for this visitor alone.
            if kept.is_none()
                || !fields.contains_key(COOKIE)
                || freshness::is_public(response.headers())
            {
                ticket.replace(Some(&stale), kept);
            }
            drop((ticket, progress));
            return Ok((self.respond(&renewed).await, Outcome::Revalidated));
        }
        let (store, length) = (&self.cache.shelf.store, response.body().size_hint().exact());
        let is_complete =
            matches!(response.body(), Body::Remote(it) if it.is_framed && !it.is_event_stream);
        let has_room = length.is_none_or(|it| store.takes(it) && store.has_room(it as usize));
        let head = (is_complete && has_room && freshness::is_storable(status, response.headers()))
            .then(|| Cached::new(status, response.headers(), (fields, self.asker), asked))
            .filter(|head| head.fits(fields) && self.asker.may_share(head));
        let is_useful = |it: &Arc<Cached>| it.may_stand_in(self.cache.settings.lifetime);
        if says_down(status) && (head.is_none() || stale.as_ref().is_some_and(is_useful)) {
            fail();
            return Ok((response, Outcome::Miss));
        }
        ticket.note_shared(head.as_ref().is_some_and(|it| self.outlives_its_request(it)));
        // The origin has replaced it, whatever becomes of the new one.
        stale.iter().for_each(|stale| ticket.replace(Some(stale), None));
        let Some(head) = head else { return Ok((response, Outcome::Miss)) };

        progress.send_replace(Progress::arriving(Arc::new(head.clone()), length, store));
        let (watched, compresses) = (progress.subscribe(), self.cache.settings.compresses);
        let rest = flight::gather(response.into_body(), progress, Arc::clone(store), {
            let (head, store) = (head.clone(), Arc::clone(store));
            move |body| {
                let whole = Arc::new(head.with_body(body, stale.as_deref(), &store, compresses));
                ticket.replace(None, Some(Arc::clone(&whole)));
                whole
            }
        });
        Ok((self.receive(&head, length, watched, Some(rest)).await, Outcome::Miss))
    }

    /// Waits for another client's response, and returns it if it would have answered from the store.
    async fn share(&self, mut progress: watch::Receiver<Progress>) -> Option<Response<Body>> {
        let arrival = match &*progress.wait_for(|it| !matches!(it, Progress::Asking)).await.ok()? {
            Progress::Arriving(arrival) => Some((Arc::clone(&arrival.head), arrival.length)),
            _ => None,
        };
        if let Some((head, length)) = arrival {
            if !self.outlives_its_request(&head) {
                return None;
            }
            // One of unknown length may prove too large to gather, and only one client can have the rest.
            if length.is_some() && head.fits(&self.request.headers) && self.is_fresh(&head) {
                return Some(self.receive(&head, length, progress, None).await);
            }
        }
        let whole = timeout(flight::ENDS_WITHIN, whole(&mut progress)).await.ok()??;
        let fits = whole.fits(&self.request.headers) && self.is_fresh(&whole);
        Some(fits.then(|| self.respond(&whole))?.await)
    }

    async fn receive(
        &self,
        head: &Cached,
        length: Option<u64>,
        mut progress: watch::Receiver<Progress>,
        rest: Option<oneshot::Receiver<Rest>>,
    ) -> Response<Body> {
        if let Ok(Some(whole)) = timeout(GATHERED_WITHIN, whole(&mut progress)).await {
            return self.respond(&whole).await;
        }
        let mut response = flight::follow(head, length, progress, rest);
        response.headers_mut().insert(http::header::AGE, head.freshness.age().as_secs().into());
        response
    }

    fn stored(&self) -> Option<Arc<Cached>> {
        let stored = self.cache.shelf.find(&self.key, &self.request.headers);
        stored.filter(|it| self.asker.may_share(it))
    }

    fn stand_in(&self) -> Option<Arc<Cached>> {
        self.stored().filter(|it| it.may_stand_in(self.cache.settings.lifetime))
    }

    fn is_fresh(&self, cached: &Cached) -> bool {
        self.cache.age_if_fresh(cached, self.request).is_some()
    }

    fn outlives_its_request(&self, cached: &Cached) -> bool {
        cached.freshness.age() < cached.freshness.lifetime(self.cache.settings.lifetime)
    }

    async fn respond(&self, cached: &Cached) -> Response<Body> {
        let (age, key) = (cached.freshness.age(), self.key.clone());
        self.cache.respond(cached, age, self.request, key, self.asker).await
    }
}

async fn whole(progress: &mut watch::Receiver<Progress>) -> Option<Arc<Cached>> {
    match &*progress.wait_for(|it| matches!(it, Progress::Whole(..))).await.ok()? {
        Progress::Whole(cached, _) => Some(Arc::clone(cached)),
        _ => None,
    }
}

/// The path and query that a reference leads to, if it stays on the request's host.
fn own_target(reference: &str, request: &Parts) -> Option<String> {
    let host = request.headers.get(HOST)?.to_str().ok()?;
    let base = Url::parse(&format!("http://{host}{}", target(request))).ok()?;
    let url = base.join(reference).ok().filter(|it| it.host() == base.host())?;
    Some(url[Position::BeforePath..Position::AfterQuery].to_owned())
}

/// As RFC 5861 counts errors.
fn says_down(status: StatusCode) -> bool {
    matches!(status.as_u16(), 500 | 502..=504)
}
