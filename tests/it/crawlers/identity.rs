//! `crawler`, `verified`, `banned` and the log's other fields.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::ranges;
use crate::support::stage::{ENDLESS, Stage};
use crate::support::watch::{ADMIN, logged};
use crate::support::{Folder, Origin, Proxy, eventually, reply};

/// The log's line for one more request.
fn line(proxy: &Proxy, target: &str, agent: &str, fields: &[&str]) -> Value {
    let log = proxy.folder.path().join("log");
    let mark = fastrand::u64(..).to_string();
    proxy.ask(
        &format!("GET {target}"),
        &[&[&*format!("User-Agent: {agent}"), &format!("Referer: {mark}")], fields].concat(),
    );
    let find = || logged(&log, 0).into_iter().find(|it| it["referer"] == mark);
    eventually("it is logged", || find().is_some());
    find().unwrap()
}

fn serve(server: &str, site: &str) -> Proxy {
    let folder = Folder::new();
    folder.write("public/index.html", "home");
    folder.write("public/robots.txt", "User-agent: *\nDisallow: /private\n");
    folder.write("here.json", format!("\u{feff}{}\r\n", ranges(&["127.0.0.0/8"])));
    folder.write("there.json", ranges(&["192.0.2.0/24", "2001:db8::/32"]));
    Proxy::start_in(
        folder,
        &format!(
            "[server]\naccess_log = 'log'\nstate_dir = 'state'\n{ADMIN}\n{server}\n[site.main]\n{site}"
        ),
    )
}

#[test]
fn a_claim_is_verified_unless_the_address_is_in_doubt() {
    let lists = "crawler_ranges = { googlebot = 'there.json', GPTBot = 'here.json' }";
    let direct = serve(lists, "root = 'public'");
    let behind = serve(&format!("{lists}\ntrusted_proxies = '127.0.0.1'"), "root = 'public'");
    for (proxy, agent, fields, due) in [
        (&direct, "GPTBot/1.2", &[][..], json!(true)),
        (&direct, "Googlebot/2.1", &[], json!(false)),
        (&direct, "Googlebot-Image/1.0", &[], json!(false)),
        (&direct, "ClaudeBot/1.0", &[], Value::Null),
        (&direct, "Googlebot/2.1", &["X-Forwarded-For: 192.0.2.1"], Value::Null),
        (&direct, "GPTBot/1.2", &["Forwarded: for=192.0.2.1"], Value::Null),
        (&behind, "Googlebot/2.1", &["X-Forwarded-For: 2001:db8::1"], json!(true)),
        (&behind, "Googlebot/2.1", &["X-Forwarded-For: 192.0.2.1, 203.0.113.1"], json!(false)),
        (&behind, "GPTBot/1.2", &["X-Forwarded-For: unknown"], Value::Null),
    ] {
        assert_eq!(line(proxy, "/private", agent, fields)["verified"], due, "{agent} {fields:?}");
    }
    let metrics = direct.admin("GET /metrics");
    for name in ["requests", "violations"] {
        let series = format!(
            "crawler_{name}_total{{site=\"main\",crawler=\"Googlebot\",verified=\"false\"}} 1"
        );
        assert!(metrics.text().contains(&series), "{}", metrics.text());
    }
    assert!(!direct.folder.path().join("state").exists());
}

#[test]
fn banned_is_what_robots_txt_says_at_that_moment() {
    let ban = "robots = [{ crawlers = 'GPTBot', disallow = '/ai' }]";
    let banned = |proxy: &Proxy| {
        ["/ai", "/private", "/"].map(|it| line(proxy, it, "GPTBot/1.2", &[])["banned"].as_bool())
    };
    let root = serve("", &format!("root = 'public'\n{ban}"));
    assert_eq!(banned(&root), [Some(true), Some(true), Some(false)]);
    assert_eq!(line(&root, "/private", "Mozilla/5.0", &[])["banned"], Value::Null);
    root.folder.write("public/robots.txt", "");
    eventually("the deploy shows", || banned(&root) == [Some(true), Some(false), Some(false)]);

    let origin = Origin::start(|_| reply(200, &[], "User-agent: *\nDisallow: /private\n"));
    let joined = serve("", &format!("origin = '{}'\n{ban}", origin.url()));
    assert_eq!(banned(&joined), [Some(true), None, None]);
    joined.get("/robots.txt");
    assert_eq!(banned(&joined), [Some(true), Some(true), Some(false)]);
}

#[test]
fn the_log_says_how_much_went_out_and_from_where() {
    let stage = Stage::new("cache = true\n[server]\naccess_log = 'log'");
    let (mut client, mut origin) = stage.begin("GET /a", &["Referer: https://example.org/"]);
    origin.pass(
        reply(200, &["Cache-Control: max-age=60", "Connection: close"], "12345"),
        &mut client,
    );
    client.ask("GET /a", &[]);
    client.ask("HEAD /a", &[]);
    client.request("GET /b", &[]);
    stage.accept().0.send(format!("{ENDLESS}123")).unwrap();
    let lines = logged(&stage.proxy.folder.path().join("log"), 4);
    let seen: Vec<_> =
        lines.iter().map(|it| json!([it["cache"], it["bytes"], it["complete"]])).collect();
    assert_eq!(
        json!(seen),
        json!([["miss", 5, true], ["hit", 5, true], ["hit", 0, true], ["miss", 3, false]])
    );
    assert_eq!(lines[0]["referer"], "https://example.org/");
}

#[test]
fn a_bad_list_leaves_the_last_good_one_or_no_verdict() {
    let good = reply(200, &[], ranges(&["127.0.0.0/8", "192.0.2.0/24", "198.51.100.0/24"]));
    let answer = Arc::new(Mutex::new(good.clone()));
    let operator = Origin::start({
        let answer = Arc::clone(&answer);
        move |request| match &*request.target {
            "/old.json" => reply(301, &["Location: /new.json"], ""),
            _ => answer.lock().unwrap().clone(),
        }
    });
    let server = format!("crawler_ranges.GPTBot = '{}/old.json'", operator.url());
    let verified = |proxy: &Proxy| line(proxy, "/", "GPTBot/1.2", &[])["verified"].as_bool();
    let mut proxy = serve(&server, "root = 'public'");
    eventually("the list is stored", || {
        proxy
            .folder
            .path()
            .join("state/ranges")
            .read_dir()
            .is_ok_and(|mut it| it.any(|it| it.unwrap().path().extension().is_some()))
    });
    assert_eq!(verified(&proxy), Some(true));
    for (bad, cause) in [
        (reply(200, &[], ranges(&[])), "no address"),
        (reply(200, &[], "<html>"), "not JSON"),
        (reply(200, &[], ranges(&["192.0.2.0/24", "192.0.2/99"])), "192.0.2/99"),
        (reply(302, &["Location: /new.json"], ""), "in a loop"),
        (reply(302, &["Location: file:///a.json"], ""), "not HTTPS"),
        (reply(200, &[], vec![b' '; 9 << 20]), "limit"),
        (reply(410, &[], ""), "410"),
        (reply(200, &[], ranges(&["192.0.2.0/24"])), "shrunk from 3 ranges to 1"),
    ] {
        *answer.lock().unwrap() = bad;
        proxy = proxy.restart(|_| {});
        proxy.expect_message(cause);
        assert_eq!(verified(&proxy), Some(true), "{cause}");
    }
    *answer.lock().unwrap() = reply(200, &[], ranges(&[]));
    let fresh = serve(&server, "root = 'public'");
    fresh.expect_message("its crawlers are not verified");
    assert_eq!(verified(&fresh), None);

    // One that never finishes holds up no request.
    *answer.lock().unwrap() = good[..good.len() - 1].to_vec();
    assert_eq!(
        (verified(&proxy.restart(|_| {})), verified(&fresh.restart(|_| {}))),
        (Some(true), None)
    );
}
