//! What the crawl fetches, and how it treats the site.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::eventually;

#[test]
fn links_are_read_as_a_browser_reads_them() {
    let origin = site(|target, url| {
        match target {
        "/robots.txt" => Some(text(format!("Sitemap: {url}/rss\nSitemap: {url}/atom"))),
        "/rss" => Some(text(format!("<rss><channel><link>{url}/no</link><item><link>{url}/from-rss</link></item></channel></rss>"))),
        "/atom" => Some(text(format!("<feed><entry><link rel='edit' href='{url}/no'/><link href='{url}/from-atom'/></entry></feed>"))),
        "/" => Some(page(
            &["Content-Encoding: gzip"],
            gzip(b"<meta charset=latin1><base href=/base/><A HREF=' a?x=1&amp;y=2&copy=3#part '></A>\
                   <a href=caf\xE9></a><a rel=nofollow href=/no></a><iframe src=/wide></iframe>"),
        )),
        "/wide" => Some(page(&[], "\u{feff}<a href=/from-wide>".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())),
        _ => None,
    }
    });
    audit(&origin, &[]);
    for target in
        ["/base/a?x=1&y=2&copy=3", "/base/caf%C3%A9", "/from-rss", "/from-atom", "/from-wide"]
    {
        assert_eq!(times_asked(&origin, target), 1, "{target}");
    }
    assert_eq!(times_asked(&origin, "/no"), 0);
    assert!(
        origin
            .requests()
            .iter()
            .all(|it| it.field("user-agent").unwrap().starts_with("crawlgate/"))
    );
}

#[test]
fn four_requests_run_at_a_time() {
    let (together, running, most) =
        (Barrier::new(4), AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = Arc::clone(&most);
    let origin = site(move |target, _| {
        if target.starts_with("/p") {
            seen.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            together.wait();
            running.fetch_sub(1, SeqCst);
        }
        (target == "/" || target.starts_with("/p"))
            .then(|| page(&[], links("p1 p2 p3 p4 p5 p6 p7 p8")))
    });
    assert_eq!((audit(&origin, &[]).code, most.load(SeqCst)), (0, 4));
}

#[test]
fn a_busy_answer_is_asked_for_again_unless_the_wait_is_too_long() {
    let is_first = AtomicBool::new(true);
    let origin = site(move |target, _| match target {
        "/" if is_first.swap(false, SeqCst) => Some(reply(429, &["Retry-After: 1"], "")),
        "/" => Some(page(&[], links("/later"))),
        "/later" => Some(reply(503, &["Retry-After: Fri, 01 Jan 2100 00:00:00 GMT"], "")),
        _ => None,
    });
    assert_eq!(found(&audit(&origin, &["--json"])), ["fetch-failed /later"]);
    assert_eq!((times_asked(&origin, "/"), times_asked(&origin, "/later")), (2, 1));
}

#[test]
fn a_body_that_will_not_be_parsed_is_not_waited_for() {
    let origin = Origin::raw(|mut wire| {
        loop {
            match wire.message()?.target.as_str() {
                "/" => wire.send(page(&[], links("/film"))),
                "/film" => wire.send(
                    "HTTP/1.1 200 OK\r\nContent-Type: video/mp4\r\nX-Robots-Tag: noindx\r\nContent-Length: 999999999\r\n\r\n",
                ),
                _ => wire.send(reply(404, &[], "")),
            }?;
        }
    });
    assert_eq!(found(&audit(&origin, &["--json"])), ["invalid-directive /film"]);
}

#[test]
fn ctrl_c_reports_what_has_been_seen() {
    let origin = site(|target, _| match target {
        "/" => Some(page(&["X-Robots-Tag: noindex"], links("/silent"))),
        "/silent" => Some(Vec::new()),
        _ => None,
    });
    let folder = Folder::new();
    let child = folder.command(&["audit", &origin.url()]).stdout(Stdio::piped()).spawn().unwrap();
    eventually("the crawl is under way", || times_asked(&origin, "/silent") == 1);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let output = child.wait_with_output().unwrap();
    let shown = String::from_utf8(output.stdout).unwrap();
    assert!(shown.contains("error[home-hidden]") && shown.contains("was interrupted"), "{shown}");
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn a_limit_that_is_just_enough_cuts_nothing() {
    let origin = site(|target, url| match target {
        "/sitemap.xml" => Some(text(urlset(url, "/ /a /b"))),
        "/robots.txt" => None,
        _ => Some(page(&[], links("/ /a /b"))),
    });
    assert_eq!(audit(&origin, &["--json", "--max-urls", "3"]).json()["complete"], true);
    assert_eq!(found(&audit(&origin, &["--json", "--max-urls", "2"])), ["crawl-incomplete /b"]);
}
