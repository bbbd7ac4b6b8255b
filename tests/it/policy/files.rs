//! Policies and lists as people save them, and their size limits.

use super::explain;
use crate::support::{Folder, Origin, Proxy, reply};

const POLICY: &str = "[site.main]\nhosts = 'example.org'\n[[site.main.tag]]\npaths_file = 'lists/gone.txt'\ndirectives = 'noindex'\n";

/// One text as Unix, Windows, an old Mac and PowerShell would save it.
fn savings(text: &str) -> [Vec<u8>; 4] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.into(),
        windows.clone().into(),
        text.replace('\n', "\r").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ]
}

fn with_list(policy: impl AsRef<[u8]>, list: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::with_policy(policy);
    folder.write("lists/gone.txt", list);
    folder
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let list = "# removed\n\n  /cv.html \t\n/café menu # by request\nHTTPS://Example.org:443/na%C3%AFve/#top\n/get.php?id=7\n";
    let urls = [
        "/cv/",
        "/caf%C3%A9%20menu",
        "/naïve/index.html",
        "/get.php?x&id=7",
        "/get.php",
        "/cv/photo",
    ];
    let mut revisions = Vec::new();
    for (policy, list) in savings(POLICY).into_iter().zip(savings(list)) {
        let folder = with_list(policy, list);
        let hidden: Vec<_> =
            explain(&folder, &[], &urls).iter().map(|it| it["indexing"] == "noindex").collect();
        assert_eq!(hidden, [true, true, true, true, false, false]);
        revisions
            .push(folder.run(&["check", "--policy-only", "--json"]).json()["revision"].clone());
    }
    assert!(revisions.iter().all(|revision| revision.is_string() && *revision == revisions[0]));
}

#[test]
fn letter_case_and_stray_spaces_in_values_change_nothing() {
    let folder = Folder::with_policy(
        "[site.main]\nhosts = ' Example.ORG. '\norigin_tags = 'Drop'\n[[site.main.tag]]\npaths = ' /{a, b}/ '\ntypes = ' PDF'\n\
         directives = ' NoIndex , Max-Snippet : 5, Unavailable_After: Friday, 01-Feb-36 00:00:00 GMT'",
    );
    let tags = &explain(&folder, &[], &["https://example.org/b/c.pdf"])[0]["tags"];
    assert_eq!(
        *tags,
        serde_json::json!(["noindex", "max-snippet:5", "unavailable_after: 2036-02-01T00:00:00Z"])
    );
}

#[test]
fn a_reload_rereads_the_list_and_a_missing_one_is_no_empty_one() {
    let origin = Origin::start(|_| reply(200, &[], ""));
    let policy = POLICY.replace("hosts", &format!("origin = '{}'\nhosts", origin.url()));
    let proxy = Proxy::start_in(with_list("", ""), &policy);
    assert!(proxy.get("/a").tags().is_empty());
    let list = proxy.folder.write("lists/gone.txt", "/a");
    assert_eq!(proxy.reload(&policy).code, 0);
    assert_eq!(proxy.get("/a").tags(), ["noindex"]);
    std::fs::remove_file(list).unwrap();
    assert_eq!(proxy.reload(&policy).code, 1);
    assert_eq!(proxy.get("/a").tags(), ["noindex"]);
}

#[test]
fn a_url_in_a_shared_list_is_for_its_own_site() {
    let policy = "[[all_sites.tag]]\npaths_file = 'lists/gone.txt'\ndirectives = 'noindex'\n[site.a]\nhosts = 'a.example'\n[site.b]\nhosts = 'b.example'";
    let folder = with_list(policy, "https://a.example/one\n/both");
    let urls = ["https://a.example/one", "https://b.example/one", "https://b.example/both"];
    let hidden: Vec<_> =
        explain(&folder, &[], &urls).iter().map(|it| it["indexing"] == "noindex").collect();
    assert_eq!(hidden, [true, false, true]);
}

#[test]
fn a_file_past_its_limit_is_refused() {
    for (name, mib) in [("crawlgate.toml", 64), ("lists/gone.txt", 256)] {
        let folder = with_list(POLICY, "");
        std::fs::File::create(folder.path().join(name)).unwrap().set_len((mib << 20) + 1).unwrap();
        let run = folder.run(&["check", "--policy-only"]);
        assert!(run.code == 1 && run.stderr.contains(&format!("limit of {mib} MiB")), "{run:?}");
    }
}

#[test]
fn a_list_of_bad_lines_is_summed_up() {
    let run = with_list(POLICY, "not a page\n".repeat(5000)).run(&["check", "--policy-only"]);
    assert_eq!(run.stderr.matches("error[bad-list-line]").count(), 100);
    assert!(
        run.stderr.contains("and 4900 more") && run.stderr.contains("5000 errors"),
        "{}",
        run.stderr
    );
}

#[test]
fn a_spreadsheets_export_is_a_list() {
    for list in [
        "URL,Last crawled\nhttps://example.org/a,2027-01-01\n\n\"https://example.org/b,c\",2027-01-02\n",
        "sep=;\nRemoved pages\nNr;Adresse;Datum\n1; /a ;1.1.2027\n;;\n2;/b,c;\"two\nlines\"\n",
        "\tURL\n1\t/a\n# later\n2\t/b,c",
        "URLs\n/a\n/b,c\n",
    ] {
        let said = explain(&with_list(POLICY, list), &[], &["/a", "/b,c", "/b"]);
        let hidden: Vec<_> = said.iter().map(|it| it["indexing"] == "noindex").collect();
        assert_eq!(hidden, [true, true, false], "{list}");
    }
    for (list, place) in [("drafts\n/a\n", "gone.txt:1"), ("URL,Date\n/a,1\n\nb,2\n", "gone.txt:4")]
    {
        let run = with_list(POLICY, list).run(&["check", "--policy-only"]);
        assert!(run.code == 1 && run.stderr.contains(place), "{run:?}");
    }
}

#[test]
fn diff_takes_its_urls_from_a_table_or_a_sitemap() {
    let folder = Folder::with_policy("[site.main]\nnoindex = true");
    folder.write("old.toml", "[site.main]");
    for urls in [
        "URL,Last crawled\nhttps://example.org/a?b&c,2027-01-01",
        "<?xml version='1.0'?>\n<urlset><url><loc>https://example.org/a?b&amp;c</loc></url></urlset>",
    ] {
        folder.write("urls", urls);
        let run = folder.run(&["diff", "old.toml", "crawlgate.toml", "--urls", "urls"]);
        assert!(run.stdout.starts_with("https://example.org/a?b&c\n"), "{run:?}");
    }
}

#[test]
fn loading_takes_the_memory_that_the_manual_says() {
    let peak = |folder: &Folder| {
        let load = || drop(crawlgate::Policy::load(folder.path().join("crawlgate.toml")));
        allocation_counter::measure(load).bytes_max as usize
    };
    let at_rest = peak(&with_list(POLICY, ""));
    let list: String = (0..100_000).map(|nth| format!("/p{nth:06}\n")).collect();
    assert!(peak(&with_list(POLICY, &list)) < at_rest + 5 * list.len());

    let entry = |nth| {
        format!("[[site.a.canonical]]\nfrom = '/v{nth}/{{page...}}'\nto = 'https://a/{{page}}'\n")
    };
    let canonicals: String = (0..2000).map(entry).collect();
    assert!(peak(&Folder::with_policy(&canonicals)) < at_rest + 45 * canonicals.len());

    let glob = |nth| format!("'/{nth}{}',\n", "/{a,b}".repeat(10));
    let globs: String = (0..1500).map(glob).collect();
    let braces =
        Folder::with_policy(format!("[[site.a.tag]]\ndirectives = 'noindex'\npaths = [{globs}]"));
    assert!(peak(&braces) < 25 << 20);
    assert!(braces.run(&["check", "--policy-only"]).stderr.contains("[too-many-globs]"));
}
