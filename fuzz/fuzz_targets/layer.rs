//! A request and the origin's response through the layer, which must agree with the verdict and
//! keep the origin's noindex.
//!
//! The first line is the path and query. Each other line starts with a digit, which picks a field
//! from `FIELDS`, or with `=` and the origin's status.

#![no_main]

use std::convert::Infallible;
use std::future::ready;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use crawlgate::CrawlgateLayer;
use crawlgate_fuzz::verdict;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use tower::{Layer, Service, service_fn};

const POLICY: &str = r#"
[site.a]
url = "https://example.org"
robots = [
    { disallow = "/search/" },
    { crawlers = "@ai-training", disallow = "/", enforce = true },
]
tag = [
    { paths = "/a/**", except = "/a/b/**", directives = "noindex, indexifembedded" },
    { paths = "/b*", ignore_case = true, directives = "nofollow, max-snippet:50" },
    { paths = "/c/**", crawlers = "Googlebot", directives = "unavailable_after:2099-01-01" },
    { paths = "/d/**", types = "pdf", directives = "noindex" },
    { query = "q*", directives = "noarchive" },
]
canonical = [{ from = "/v/{page...}", to = "/w/{page}" }]
"#;

const FIELDS: [&str; 10] = [
    // The request's.
    "user-agent",
    "if-none-match",
    "if-modified-since",
    "if-match",
    "if-range",
    "range",
    // The origin's.
    "x-robots-tag",
    "link",
    "etag",
    "last-modified",
];

static LAYER: LazyLock<CrawlgateLayer> =
    LazyLock::new(|| CrawlgateLayer::new(POLICY.parse().unwrap()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((request, origin)) = messages(bytes) else { return };
    let target = request.uri().to_string();
    let mut service = LAYER.layer(service_fn(|_| ready(Ok::<_, Infallible>(origin.clone()))));
    let poll = pin!(service.call(request)).poll(&mut Context::from_waker(Waker::noop()));
    let Poll::Ready(Ok(response)) = poll else { panic!("the origin answers at once") };
    let policy = LAYER.handle().current();
    let verdict = verdict(&policy, &target);
    if response.status() != StatusCode::OK || verdict.status().is_some() {
        return;
    }

    let (before, after) = (origin.headers(), response.headers());
    if !before.contains_key("x-robots-tag") {
        assert_eq!(values(after, "x-robots-tag"), verdict.tags().collect::<Vec<_>>());
    }
    if has_noindex(before) || verdict.tags().any(|line| line.starts_with("noindex")) {
        assert!(has_noindex(after), "{before:?} became {after:?}");
    }
    match verdict.canonical() {
        Some(url) => assert_eq!(canonicals(after), [url], "{after:?}"),
        None => assert_eq!(values(after, "link"), values(before, "link")),
    }
    assert!(after.contains_key("etag") || !before.contains_key("etag"));
});

fn messages(bytes: &[u8]) -> Option<(Request<()>, Response<String>)> {
    let mut lines = bytes.split(|&byte| byte == b'\n');
    let path = lines.next()?;
    let target = [b"/", path.strip_prefix(b"/").unwrap_or(path)].concat();
    let mut request = Request::get(target).header("host", "example.org").body(()).ok()?;
    let mut origin = Response::new(String::new());
    for line in lines {
        let (fields, digit, value) = match line {
            [digit @ b'0'..=b'5', value @ ..] => (request.headers_mut(), digit, value),
            [digit @ b'6'..=b'9', value @ ..] => (origin.headers_mut(), digit, value),
            [b'=', status @ ..] => {
                *origin.status_mut() = StatusCode::from_bytes(status).ok()?;
                continue;
            }
            _ => continue,
        };
        fields.append(FIELDS[usize::from(digit - b'0')], HeaderValue::from_bytes(value).ok()?);
    }
    Some((request, origin))
}

fn values(fields: &HeaderMap, name: &str) -> Vec<String> {
    fields.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes()).into()).collect()
}

/// Whether a line says noindex before any colon, which could limit it to one crawler.
fn has_noindex(fields: &HeaderMap) -> bool {
    values(fields, "x-robots-tag").iter().any(|line| {
        let mut tokens = line.split(',').take_while(|token| !token.contains(':'));
        tokens.any(|it| matches!(&*it.trim_ascii().to_ascii_lowercase(), "noindex" | "none"))
    })
}

/// The canonicals in Link lines that hold one plain link each.
fn canonicals(fields: &HeaderMap) -> Vec<String> {
    let url = |line: &String| {
        let (url, rest) = line.strip_prefix('<')?.split_once('>')?;
        matches!(rest, "; rel=\"canonical\"" | "; rel=canonical").then(|| url.to_owned())
    };
    values(fields, "link").iter().filter_map(url).collect()
}
