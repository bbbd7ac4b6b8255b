//! The public `Layer`, its `Service` and its future.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use arc_swap::ArcSwap;
use http::{Request, Response, StatusCode};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use super::body::ResponseBody;
use crate::message;
use crate::policy::Policy;
use crate::policy::decision::Decision;
use crate::policy::visit::{Scheme, Visit};

/// Applies a [`Policy`] around an HTTP service: serves its robots.txt, redirects and 410s, sets its
/// headers, marks ETags, and refuses enforced bans. A host that no site takes gets 421.
///
/// ```
/// use axum::{Router, routing::get};
/// use crawlgate::CrawlgateLayer;
///
/// let layer = CrawlgateLayer::new("[site.staging]\nnoindex = true".parse()?);
/// let handle = layer.handle();
/// let app: Router = Router::new().route("/", get(async || "hello")).layer(layer);
///
/// // Later, from anywhere:
/// handle.swap("[site.production]".parse()?);
/// # Ok::<(), crawlgate::PolicyError>(())
/// ```
#[derive(Debug, Clone)]
pub struct CrawlgateLayer {
    handle: PolicyHandle,
}

impl CrawlgateLayer {
    /// A layer that starts with `policy`.
    #[must_use]
    pub fn new(policy: Policy) -> Self {
        Self { handle: PolicyHandle(Arc::new(ArcSwap::from_pointee(policy))) }
    }

    /// A handle that swaps the policy of this layer and of every service made from it.
    #[must_use]
    pub fn handle(&self) -> PolicyHandle {
        self.handle.clone()
    }
}

impl<S> Layer<S> for CrawlgateLayer {
    type Service = Crawlgate<S>;

    fn layer(&self, inner: S) -> Crawlgate<S> {
        Crawlgate { inner, handle: self.handle() }
    }
}

/// Replaces a running [`CrawlgateLayer`]'s policy.
#[derive(Debug, Clone)]
pub struct PolicyHandle(Arc<ArcSwap<Policy>>);

impl PolicyHandle {
    /// Makes `policy` the one for new requests. Those under way finish with the old one.
    pub fn swap(&self, policy: Policy) {
        self.0.store(Arc::new(policy));
    }

    /// The policy that a new request would get.
    #[must_use]
    pub fn current(&self) -> Arc<Policy> {
        self.0.load_full()
    }
}

/// The service that [`CrawlgateLayer`] makes.
#[derive(Debug, Clone)]
pub struct Crawlgate<S> {
    inner: S,
    handle: PolicyHandle,
}

impl<S, RequestBody, B> Service<Request<RequestBody>> for Crawlgate<S>
where
    S: Service<Request<RequestBody>, Response = Response<B>>,
{
    type Response = Response<ResponseBody<B>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, B>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<RequestBody>) -> Self::Future {
        let policy = self.handle.0.load();
        let (mut head, body) = request.into_parts();
        let mut decision = match policy.site_for(message::host(&head)) {
            // Only the server around the layer knows the scheme, so `redirect_https` is its job.
            Some(site) => policy.decide(&Visit::of(site, Scheme::Https, &head)),
            None => Decision::answering(StatusCode::MISDIRECTED_REQUEST),
        };
        let answer =
            decision.prepare(&mut head).map(|answer| ResponseBody::own(answer, &head.method));
        let inner = answer.is_none().then(|| self.inner.call(Request::from_parts(head, body)));
        ResponseFuture { inner, answer, decision }
    }
}

pin_project! {
    /// The response of [`Crawlgate`].
    #[derive(Debug)]
    pub struct ResponseFuture<F, B> {
        #[pin]
        inner: Option<F>,
        answer: Option<Response<ResponseBody<B>>>,
        decision: Decision,
    }
}

impl<F, B, E> Future for ResponseFuture<F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
{
    type Output = Result<Response<ResponseBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut response = match this.inner.as_pin_mut() {
            Some(inner) => ready!(inner.poll(cx))?.map(ResponseBody::inner),
            None => this.answer.take().expect("a future is not polled after it is ready"),
        };
        this.decision.edit(response.status(), response.headers_mut());
        Poll::Ready(Ok(response))
    }
}
