//! `limit` entries.

use super::ranges;
use crate::support::watch::ADMIN;
use crate::support::{Folder, Proxy};

fn policy(rest: &str) -> String {
    format!(
        "[server]\nworkers = 4\n{ADMIN}\ntrusted_proxies = '127.0.0.1'\ncrawler_ranges.GPTBot = 'gpt.json'\n\
         [[all_sites.limit]]\ncrawlers = ['@seo', '@ai-training', 'MyBot']\nexcept_crawlers = 'CCBot'\nrate = '3/h'\n\
         [site.other]\nhosts = 'other.example'\nroot = 'public'\n[site.main]\nroot = 'public'\n{rest}"
    )
}

fn serve(rest: &str) -> Proxy {
    let folder = Folder::new();
    folder.write("public/index.html", "home");
    folder.write("gpt.json", ranges(&["192.0.2.0/24"]));
    Proxy::start_in(folder, &policy(rest))
}

/// How many of ten requests get through.
fn granted(proxy: &Proxy, fields: &[&str]) -> usize {
    (0..10).filter(|_| proxy.ask("GET /", fields).status == 200).count()
}

#[test]
fn each_crawler_has_one_allowance_for_each_site_and_impostors_another() {
    let proxy = serve(
        "limit = [{ crawlers = 'DotBot', rate = '5/h' }, { crawlers = ['DotBot', 'MJ12bot'], rate = '6/h' }, \
         { crawlers = 'Yandex', except_crawlers = 'YandexImages', rate = '2/h' }]",
    );
    for (fields, due) in [
        (&["User-Agent: AhrefsBot/7.0", "X-Forwarded-For: 192.0.2.1"][..], 3),
        (&["User-Agent: AhrefsBot/7.0", "X-Forwarded-For: 192.0.2.2"], 0),
        (&["User-Agent: AhrefsBot/7.0", "Host: other.example"], 3),
        (&["User-Agent: DotBot/1.2"], 6),
        (&["User-Agent: Mozilla/5.0 (compatible; mybot/1)"], 3),
        (&["User-Agent: CCBot/2.0"], 10),
        (&["User-Agent: YandexBot/3.0"], 2),
        (&["User-Agent: YandexVideo/3.0"], 2),
        (&["User-Agent: YandexImages/3.0"], 10),
        (&["User-Agent: Mozilla/5.0 Firefox/140.0"], 10),
        (&["User-Agent: GPTBot/1.2", "X-Forwarded-For: 203.0.113.1"], 3),
        (&["User-Agent: GPTBot/1.2", "X-Real-IP: 192.0.2.1"], 0),
        (&["User-Agent: GPTBot/1.2", "X-Forwarded-For: 192.0.2.1"], 3),
    ] {
        assert_eq!(granted(&proxy, fields), due, "{fields:?}");
    }
    let refused = proxy.ask("GET /", &["User-Agent: AhrefsBot/7.0"]);
    assert_eq!((refused.status, refused.field("cache-control")), (429, Some("no-store")));
    assert!((1150..=1200).contains(&refused.field("retry-after").unwrap().parse::<u32>().unwrap()));
    assert_eq!(proxy.ask("GET /robots.txt", &["User-Agent: AhrefsBot/7.0"]).status, 404);
    let series = "crawler_limited_total{site=\"main\",crawler=\"GPTBot\",verified=\"true\"} 7";
    assert!(proxy.admin("GET /metrics").text().contains(series));
    let explained =
        proxy.folder.run(&["explain", "--json", "--site", "main", "--crawler", "DotBot", "/"]);
    assert_eq!(explained.json()["limit"], "6/h");
    proxy.folder.write("old.toml", policy(""));
    let diff = proxy.folder.run(&["diff", "old.toml", "crawlgate.toml"]).stdout;
    assert!(diff.contains("limit for DotBot, MJ12bot: 3/h -> 6/h"), "{diff}");
}

#[test]
fn a_limit_is_exact_across_workers_and_outlives_a_reload() {
    let limit = "limit = [{ crawlers = 'AhrefsBot', rate = '50/day' }]";
    let (proxy, agent) = (serve(limit), ["User-Agent: AhrefsBot/7.0"]);
    let total: usize = std::thread::scope(|scope| {
        [(); 12]
            .map(|()| scope.spawn(|| granted(&proxy, &agent)))
            .map(|it| it.join().unwrap())
            .iter()
            .sum()
    });
    assert_eq!(total, 50);
    assert_eq!(proxy.reload(&policy(&format!("{limit}\nmust_index = '/'"))).code, 0);
    assert_eq!(granted(&proxy, &agent), 0);
    assert_eq!(proxy.reload(&policy(&limit.replace("50/day", "1000/s"))).code, 0);
    crate::support::eventually("the shorter period holds", || granted(&proxy, &agent) == 10);
}
