//! Broken and endless sites: each audit ends, and names the cause.

use super::*;

#[track_caller]
fn assert_finds(origin: &Origin, expected: &[&str], cause: &str) {
    let run = audit(origin, &["--json"]);
    assert_eq!(found(&run), expected);
    assert!(run.stdout.contains(cause), "no `{cause}` in {}", run.stdout);
}

/// A sound site but for one answer.
fn answering(path: &'static str, answer: Vec<u8>) -> Origin {
    site(move |target, url| match target {
        _ if target == path => Some(answer.clone()),
        "/robots.txt" => Some(text(format!("Sitemap: {url}/map"))),
        "/map" => Some(text(urlset(url, "/"))),
        "/" => Some(page(&[], "")),
        _ => None,
    })
}

#[test]
fn a_site_that_cannot_be_reached_is_no_finding() {
    let run = audit(&Origin::raw(|_| Ok(())), &["--json"]);
    assert_eq!((run.code, run.stdout.as_str()), (2, ""));
    assert!(
        run.stderr.contains("cannot be fetched: ") && run.stderr.contains("connection"),
        "{run:?}"
    );
}

#[test]
fn a_robots_txt_that_is_not_one() {
    for (answer, finding, cause) in [
        (page(&[], "<!doctype html>"), "invalid-robots", "is an HTML page"),
        (reply(500, &[], ""), "robots-unreachable", "it answers 500"),
        (redirect("/robots.txt"), "invalid-robots", "in a loop"),
        (
            text("User-agent: *\n".to_owned() + &"# more\n".repeat(80_000)),
            "invalid-robots",
            "500 KiB",
        ),
    ] {
        assert_finds(
            &answering("/robots.txt", answer),
            &[&format!("{finding} /robots.txt")],
            cause,
        );
    }
}

#[test]
fn a_sitemap_that_is_not_one() {
    let entry = "<url><loc>/relative</loc></url>";
    for (answer, cause) in [
        (reply(200, &[], gzip(vec![b' '; 1 << 20]).repeat(400)), "limit of 50 MB"),
        (reply(200, &[], &gzip("<urlset></urlset>")[..15]), "gzip is damaged"),
        (page(&[], "<!doctype html><html><p>Not found"), "an HTML page"),
        (text(format!("<urlset {XMLNS}><url>")), "XML is broken"),
        (text(urlset("", "/?a&b")), "XML is broken"),
        (text(format!("<urlset {XMLNS}>{entry}</urlset>")), "not whole URLs"),
        (redirect("/map"), "in a loop"),
    ] {
        assert_finds(&answering("/map", answer), &["invalid-sitemap /map"], cause);
    }
}

#[test]
fn indexes_that_never_end() {
    let origin = site(|target, url| match target {
        "/" => Some(page(&[], "")),
        "/robots.txt" => None,
        _ => Some(text(format!(
            "<sitemapindex {XMLNS}><sitemap><loc>{url}{target}x</loc></sitemap></sitemapindex>"
        ))),
    });
    assert_finds(&origin, &["invalid-sitemap /sitemap.xmlxx"], "inside other indexes");
}

#[test]
fn a_start_that_leads_to_no_page() {
    let other = site(|_, _| None);
    let starting = |answer: Vec<u8>| site(move |target, _| (target == "/").then(|| answer.clone()));
    assert_finds(&site(|_, _| None), &["dead-start /"], "answers 404");
    assert_finds(&starting(redirect("/")), &["dead-start /", "redirect-loop /"], "in a loop");
    assert_finds(
        &starting(redirect(&other.url())),
        &["dead-start /", "redirect-elsewhere /"],
        &other.url(),
    );
    assert_eq!(other.requests().len(), 0);
}

#[test]
fn redirects_that_never_end() {
    let origin = site(|target, _| match target {
        "/" => Some(page(&[], links("/r"))),
        _ => target
            .starts_with("/r")
            .then(|| redirect(&format!("{target}r")))
            .filter(|_| !target.contains('.')),
    });
    assert_finds(&origin, &["redirect-loop /r"], "more than 10 times");
}

#[test]
fn a_body_that_never_ends() {
    let origin = Origin::raw(|mut wire| {
        if wire.message()?.target != "/" {
            return wire.send(reply(404, &["Connection: close"], ""));
        }
        wire.send(format!("HTTP/1.1 200 OK\r\n{HTML}\r\n\r\n<meta name=robots content=noindex>"))?;
        loop {
            wire.send([b'x'; 65536])?;
        }
    });
    assert_finds(&origin, &["home-hidden /", "oversized-page /"], "over 2 MiB");
}

#[test]
fn a_calendar_that_never_ends() {
    let origin = site(|target, _| match target.strip_prefix("/calendar/").map(str::parse::<u32>) {
        Some(Ok(day)) => Some(page(&[], links(&(day + 1).to_string()))),
        _ => (target == "/").then(|| page(&[], links("/calendar/1"))),
    });
    assert_finds(
        &origin,
        &["crawl-incomplete /calendar/1000"],
        "999 of those that were are in /calendar/",
    );
}

#[test]
fn a_site_that_goes_down_is_left_alone() {
    let origin = site(|target, _| match target {
        "/" => Some(page(&[], (0..200).map(|n| links(&format!("/p{n}"))).collect::<String>())),
        _ => target.starts_with("/p").then(|| reply(502, &[], "")),
    });
    let shown = audit(&origin, &[]).stdout;
    assert!(shown.contains("12 failures in a row") && origin.requests().len() < 20, "{shown}");
}

#[test]
fn a_sites_text_cannot_steer_the_terminal() {
    let origin = site(|target, url| match target {
        "/robots.txt" => Some(text("User-agent: *\nDisallow: \x1b[2J")),
        "/sitemap.xml" => Some(text(format!("{url}/\n\x1b[2J"))),
        _ => Some(page(&[], "<meta name=robots content='\x1b[2J&#10;error[fake]'>")),
    });
    let shown = audit(&origin, &[]).stdout;
    assert!(shown.ends_with("0 errors, 3 warnings, 0 notes\n"), "{shown}");
    assert!(!shown.contains('\x1b') && !shown.contains("\nerror["), "{shown}");
}
