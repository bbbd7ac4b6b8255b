//! The cache against a daemon with none, in front of one origin.

use std::collections::BTreeSet;

use super::{did, purge};
use crate::support::packed::{page, plain};
use crate::support::{Folder, Message, Proxy};

/// The origin is a `root`. Its pages are revalidated each time, and its style sheets need a purge.
#[test]
fn every_response_is_that_of_a_daemon_with_no_cache() {
    let folder = Folder::new();
    folder.write("public/a.html", page(0));
    let site = "[site.a]\nroot = 'public'\ncompress = false\npolicy_etags = false\n\
                header = [{ paths = '/*.css', set = { Cache-Control = 'max-age=3600' } }]";
    let origin = Proxy::start_in(folder, site);
    let policy = |cache: bool, tag: u8| {
        format!(
            "[server]\nmemory = '512KiB'\n[site.a]\norigin = 'http://{}'\ncache = {cache}\n\
             header = [{{ set = {{ A = '{tag}' }} }}]",
            origin.address()
        )
    };
    let proxies = [true, false].map(|cache| (cache, Proxy::start(&policy(cache, 0))));
    let (mut rng, mut clients) =
        (fastrand::Rng::with_seed(14), proxies.each_ref().map(|it| it.1.connect()));
    let names = ["a.html", "b.html", "c.css", "d.css"];
    let (mut etags, mut seen) = (names.map(|_| String::from("\"none\"")), BTreeSet::new());
    for step in 0..40 {
        let name = rng.choice(names).unwrap();
        match rng.u8(..6) {
            0 => drop(std::fs::remove_file(origin.folder.path().join("public").join(name))),
            1 => proxies
                .iter()
                .for_each(|(cache, it)| assert_eq!(it.reload(&policy(*cache, step)).code, 0)),
            _ => drop(origin.folder.write(&format!("public/{name}"), page(rng.u64(..3)))),
        }
        crate::support::await_deploy();
        if name.ends_with(".css") {
            assert_eq!(purge(&proxies[0].1, &[&format!("/{name}")]).code, 0);
        }
        for _ in 0..20 {
            let nth = rng.usize(..names.len());
            let request =
                format!("{} /{}", rng.choice(["GET", "GET", "HEAD"]).unwrap(), names[nth]);
            let fields = match rng.u8(..6) {
                0 => vec!["Range: bytes=5-50".to_owned()],
                1 => vec![format!("If-None-Match: {}", etags[nth])],
                2 => vec!["Range: bytes=-9".to_owned(), format!("If-Range: {}", etags[nth])],
                _ if request.starts_with("HEAD") => vec![],
                _ => vec![format!(
                    "Accept-Encoding: {}",
                    rng.choice(["br", "gzip", "zstd"]).unwrap()
                )],
            };
            let fields: Vec<&str> = fields.iter().map(String::as_str).collect();
            let [got, due] = clients.each_mut().map(|client| client.ask(&request, &fields));
            let compared = |it: &Message| {
                let names = ["a", "cache-control", "content-range", "content-type"];
                (it.status, plain(it), names.map(|name| it.field(name).map(str::to_owned)))
            };
            assert!(compared(&got) == compared(&due), "step {step}: {request} {fields:?}");
            due.field("etag").into_iter().for_each(|etag| etag.clone_into(&mut etags[nth]));
            seen.insert(format!("{} {}", got.status, did(&got)));
        }
    }
    for due in ["200 hit", "206 hit", "304 hit", "404 fwd=miss", "200 fwd=stale; fwd-status=304"] {
        assert!(seen.contains(due), "no {due} in {seen:?}");
    }
}
