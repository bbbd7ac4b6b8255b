//! The library's layer, in an axum app on a real socket.

use std::net::SocketAddr;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use axum::Router;
use axum::routing::get;
use crawlgate::{CrawlgateLayer, Policy, PolicyError};
use http::{Request, Response};
use tower_layer::Layer;
use tower_service::Service;

use crate::support::Wire;

/// `/report` is a PDF, and any other path is of the type that the request's `X-Type` names.
pub(super) fn serve(layer: CrawlgateLayer) -> SocketAddr {
    let app = Router::new()
        .route("/report", get(async || ([("content-type", "application/pdf")], "%PDF")))
        .fallback(async |fields: http::HeaderMap| match fields.get("x-type") {
            Some(kind) => Ok([("content-type", kind.clone())]),
            None => Err(http::StatusCode::NOT_FOUND),
        })
        .layer(layer);
    serve_app(app)
}

pub fn serve_app(app: Router) -> SocketAddr {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::spawn(move || {
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, app).await
        })
    });
    address
}

#[test]
fn the_layer_does_what_the_daemon_does_and_its_policy_can_be_swapped() {
    let policy = "[site.a]\nhosts = 'example.org'\n[[site.a.robots]]\ndisallow = '/x/'\n[[site.a.tag]]\ntypes = 'pdf'\ndirectives = 'noindex'";
    let layer = CrawlgateLayer::new(policy.parse().unwrap());
    let handle = layer.handle();
    let mut wire = Wire::connect(serve(layer));
    let report = wire.ask("GET /report", &[]);
    assert_eq!((report.text(), report.tags()), ("%PDF", vec!["noindex"]));
    assert_eq!(wire.ask("GET /robots.txt", &[]).text(), "User-agent: *\nDisallow: /x/\n");
    assert_eq!(wire.ask("HEAD /robots.txt", &[]).field("content-length"), Some("28"));
    assert_eq!(wire.ask("GET /report", &["Host: other.example"]).status, 421);

    let before = handle.current().revision().to_owned();
    handle.swap("[site.a]".parse().unwrap());
    assert_ne!(handle.current().revision(), before);
    assert!(wire.ask("GET /report", &[]).tags().is_empty());
    assert_eq!(wire.ask("GET /robots.txt", &[]).status, 404);
}

#[test]
fn the_library_reports_errors_and_warnings_as_check_does() {
    let refusal = "[site.a]\nnoindx = true".parse::<Policy>().unwrap_err().to_string();
    assert!(
        refusal.contains("policy:2:1") && refusal.contains("did you mean `noindex`?"),
        "{refusal}"
    );
    let warned: Policy = "[[site.a.robots]]\ndisallow = '/doc'".parse().unwrap();
    assert!(warned.warnings()[0].to_string().starts_with("warning[bare-word-ban]"));
    assert!(matches!(Policy::load("no such file"), Err(PolicyError::Unreadable { .. })));
}

#[test]
fn the_layer_allocates_nothing_where_no_rule_matches() {
    let globs = ["/sec@/**", "/docs/*/v@/**/*.pdf", "/**/draft@-*.html", "*.x@", "/{a,b}/[0-9]*-@"];
    let rule = |n: usize| {
        let glob = globs[n % globs.len()].replace('@', &n.to_string());
        format!(
            "[[site.a.tag]]\npaths = '{glob}'\nignore_case = {}\ndirectives = 'noindex'\n",
            n.is_multiple_of(3)
        )
    };
    let policy =
        "[site.a]\nhosts = '*.example.org'\n".to_owned() + &(0..500).map(rule).collect::<String>();
    let mut service = CrawlgateLayer::new(policy.parse().unwrap()).layer(Empty);
    let mut allocations = |path: &str| {
        let request = Request::get(path).header("host", "WWW.example.org:80").body(()).unwrap();
        let counted = allocation_counter::measure(|| {
            let response =
                pin!(service.call(request)).poll(&mut Context::from_waker(Waker::noop()));
            assert!(matches!(response, Poll::Ready(Ok(response)) if response.status() == 200));
        });
        counted.count_total
    };
    assert_ne!(allocations("/sec5/a"), 0, "a rule that matches adds a header");
    for path in ["/", "/sec5-old/a?q=1", "/docs/en/v6/a.html", "/Caf%C3%A9//draft7-a/../b.x9"] {
        assert_eq!(allocations(path), 0, "{path}");
    }
}

struct Empty;

impl Service<Request<()>> for Empty {
    type Response = Response<String>;
    type Error = ();
    type Future = std::future::Ready<Result<Response<String>, ()>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<()>) -> Self::Future {
        std::future::ready(Ok(Response::new(String::new())))
    }
}

#[test]
fn the_layer_redirects_removes_and_sets_headers() {
    let policy = "[site.a]\nredirect = [{ from = '/a/{b}', to = '/{b}' }]\ngone = [{ paths = '/old' }]\nheader = [{ set = { A = '1' } }]";
    let mut wire = Wire::connect(serve(CrawlgateLayer::new(policy.parse().unwrap())));
    for (target, status, location) in
        [("/a/report", 301, Some("/report")), ("/old", 410, None), ("/report", 200, None)]
    {
        let response = wire.ask(&format!("GET {target}"), &[]);
        assert_eq!(
            (response.status, response.field("location"), response.field("a")),
            (status, location, Some("1"))
        );
    }
}
