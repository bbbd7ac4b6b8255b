//! `crawlgate report` on long logs, against GoAccess.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::commands::{memory_row, mib, repeat};
use crate::job::{Job, OUTPUT, Usage};
use crate::lab::Lab;
use crate::policy::Policy;
use crate::report::{Row, Target, Unit};
use crate::rounds::Rounds;
use crate::server::policy_folder;

const LINES: usize = 1_000_000;
const CRAWLERS: [&str; 4] = ["Googlebot/2.1", "bingbot/2.0", "GPTBot/1.2", "AhrefsBot/7.0"];

pub fn speed(lab: &Lab, rounds: Rounds) -> Result<Vec<Row>> {
    let folder = policy_folder(lab, Policy::SMALL)?;
    write_log(&folder.path().join("nginx.log"), LINES, false, false)?;
    write_log(&folder.path().join("own.log"), LINES, false, true)?;
    // GoAccess takes several seconds, and reads at a steady pace.
    write_log(&folder.path().join("tenth.log"), LINES / 10, false, false)?;
    let ours = |args| report(Job::ours(lab, &folder, args), LINES);
    let goaccess = ["tenth.log", "--log-format=COMBINED", "--no-progress", "-o", "json"];
    let scores =
        repeat(rounds, &["nginx's", "judged", "crawlgate's", "GoAccess"], |index| match index {
            0 => ours(&["report", "--json", "nginx.log"]),
            1 => ours(&["report", "--json", "nginx.log", "-c", "crawlgate.toml"]),
            2 => ours(&["report", "--json", "own.log"]),
            _ => Job { program: "goaccess".as_ref(), ..Job::ours(lab, &folder, &goaccess) }.run(),
        })?;
    let rate =
        |index: usize, lines: usize| scores.median(|round| lines as f64 / round[index].seconds);
    let row = |index, aspect| {
        Row::absolute(Unit::Count, rate(index, LINES), Target::AtLeast(1e6)).of(aspect)
    };
    let ratio = scores.spread(|round| 10.0 * round[3].seconds / round[0].seconds);
    let race = Row::relative(Unit::Count.show(rate(0, LINES)), ratio, Target::AtLeast(5.0))
        .of("nginx's log");
    Ok(vec![
        race.beside("GoAccess", Unit::Count.show(rate(3, LINES / 10))),
        row(1, "the same, judged by a policy"),
        row(2, "crawlgate's log"),
    ])
}

pub fn memory(lab: &Lab, rounds: Rounds) -> Result<Vec<Row>> {
    let folder = policy_folder(lab, Policy::SMALL)?;
    write_log(&folder.path().join("nginx.log"), 10 * LINES, true, false)?;
    let args = ["report", "--json", "nginx.log", "-c", "crawlgate.toml"];
    let once = Rounds { count: 1, ..rounds };
    let scores = repeat(once, &["report"], |_| report(Job::ours(lab, &folder, &args), 10 * LINES))?;
    Ok(vec![memory_row(&scores, mib(200))])
}

fn report(job: Job<'_>, lines: usize) -> Result<Usage> {
    let usage = job.run()?;
    let report: Value = serde_json::from_slice(&fs::read(job.folder.join(OUTPUT))?)?;
    ensure!(report["requests"] == lines && report["crawlers"][3].is_object(), "lines were missed");
    Ok(usage)
}

/// One request a second, so that no line has the time of the last.
fn write_log(path: &Path, lines: usize, is_unique: bool, is_json: bool) -> Result<()> {
    let (mut log, mut rng) = (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(16));
    for n in 0..lines {
        let (page, version) =
            if is_unique { (n, n) } else { (rng.usize(..5000), rng.usize(..300)) };
        let agent = match rng.usize(..12) {
            nth @ ..4 => format!(
                "Mozilla/5.0 (compatible; {}; +https://example.com/{version})",
                CRAWLERS[nth]
            ),
            4 => format!("python-requests/2.{version}"),
            _ => format!(
                "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{version}.0 Safari/537.36"
            ),
        };
        let (client, url) = (
            format!("192.0.{}.{}", rng.u8(..20), rng.u8(..)),
            format!("/sec{}/page-{page}.html", page % 20),
        );
        let (time, status) = (
            jiff::Timestamp::from_second(1_790_000_000 + n as i64)?,
            [200, 200, 200, 301, 404][rng.usize(..5)],
        );
        if is_json {
            let line = json!({
                "time": format!("{time:.3}"), "client": client, "site": "main", "host": "example.org", "method": "GET",
                "url": url, "status": status, "user_agent": agent, "tags": [], "rules": [], "revision": "37df56911c90",
                "crawler": null, "verified": null, "banned": false, "bytes": 5120, "duration_ms": 1,
                "referer": "https://example.org/", "cache": null, "complete": true,
            });
            writeln!(log, "{line}")?;
        } else {
            let time = time.strftime("%d/%b/%Y:%H:%M:%S +0000");
            writeln!(
                log,
                "{client} - - [{time}] \"GET {url} HTTP/1.1\" {status} 5120 \"https://example.org/\" \"{agent}\""
            )?;
        }
    }
    Ok(log.flush()?)
}
