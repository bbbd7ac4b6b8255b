//! `crawlgate audit`.

mod bad_input;
mod crawl;
mod findings;
mod fixes;
mod folder;
mod html;
mod policy;

use std::io::Write;

use crate::support::{Folder, Origin, Run, reply};

const XMLNS: &str = "xmlns='http://www.sitemaps.org/schemas/sitemap/0.9'";
const HTML: &str = "Content-Type: text/html";

/// A site whose answers can name its own URL. `None` is a 404.
fn site(answer: impl Fn(&str, &str) -> Option<Vec<u8>> + Send + Sync + 'static) -> Origin {
    Origin::start(move |request| {
        let url = format!("http://{}", request.field("host").unwrap());
        answer(&request.target, &url).unwrap_or_else(|| reply(404, &[HTML], "not found"))
    })
}

fn page(fields: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    reply(200, &[&[HTML], fields].concat(), body)
}

fn text(body: impl AsRef<[u8]>) -> Vec<u8> {
    reply(200, &["Content-Type: text/plain"], body)
}

fn redirect(to: &str) -> Vec<u8> {
    reply(301, &[&format!("Location: {to}")], "")
}

/// Links to each of the paths, which are separated by spaces.
fn links(paths: &str) -> String {
    paths.split(' ').map(|path| format!("<a href=\"{path}\">link</a>")).collect()
}

fn urlset(url: &str, paths: &str) -> String {
    let entries: String =
        paths.split(' ').map(|it| format!("<url><loc>{url}{it}</loc></url>")).collect();
    format!("<?xml version=\"1.0\"?>\n<urlset {XMLNS}>{entries}</urlset>")
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

fn audit(origin: &Origin, options: &[&str]) -> Run {
    Folder::new().run(&[&["audit", &origin.url()], options].concat())
}

/// Each finding of a `--json` run as `KIND PATH`, sorted.
#[track_caller]
fn found(run: &Run) -> Vec<String> {
    let report = run.json();
    let start = url::Url::parse(report["url"].as_str().unwrap()).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    let mut found: Vec<_> = findings
        .map(|it| format!("{} {}", it["kind"].as_str().unwrap(), it["url"].as_str().unwrap()))
        .map(|it| it.replace(&start.origin().ascii_serialization(), ""))
        .collect();
    found.sort();
    found
}

fn times_asked(origin: &Origin, target: &str) -> usize {
    origin.requests().iter().filter(|request| request.target == target).count()
}

/// One of each fault that can stand beside the others. `other` is another host's URL.
fn faulty_site(other: String) -> Origin {
    site(move |target, url| {
        let canonical = |to: &str| format!("<link rel=canonical href={to}>");
        Some(match target {
            "/robots.txt" => text(format!(
                "User-agent: *\nDisallow: /private/\nDisallow: /assets/\nDisallow: tmp/\n\
                 Sitemap: {url}/index.xml\nSitemap: {url}/lost.xml\nSitemap: {other}/theirs.xml\n"
            )),
            "/index.xml" => text(format!(
                "<sitemapindex {XMLNS}><sitemap><loc>{url}/a.xml.gz</loc></sitemap><sitemap><loc>{url}/b.txt</loc></sitemap></sitemapindex>"
            )),
            "/a.xml.gz" => reply(200, &[], gzip(urlset(url, "/ /docs/hidden /private/listed"))),
            "/b.txt" => text(format!("{url}/gone\r\n{url}/moved\r\n")),
            "/" => page(
                &[],
                links(
                    "/private/secret /docs/torn /docs/typo /blog/dead /blog/shy /blog/two /a.pdf /loop /out /broken",
                ) + "<link rel=stylesheet href=/assets/site.css>",
            ),
            "/private/secret" => page(&[], links("/behind") + "<meta name=robots content=noindex>"),
            "/private/listed" => page(&[], ""),
            "/docs/hidden" => page(&["X-Robots-Tag: bingbot: none"], ""),
            "/docs/torn" => {
                page(&["X-Robots-Tag: noindex"], "<META NAME=Robots CONTENT='Index, follow'>")
            }
            "/docs/typo" => page(&["X-Robots-Tag: noindx"], ""),
            "/blog/dead" => page(&[], canonical("/nowhere")),
            "/blog/shy" => page(&[], canonical("/docs/torn")),
            "/blog/two" => page(&["Link: </>; rel=canonical"], canonical("/blog/two")),
            "/a.pdf" => {
                reply(200, &["Link: </x>; rel=next, </nowhere>; rel=\"canonical\""], "%PDF")
            }
            "/moved" => redirect("/"),
            "/loop" => redirect("/loop"),
            "/out" => redirect(&other),
            "/broken" => reply(500, &[], ""),
            _ => return None,
        })
    })
}
