//! What a policy means: the headers and robots.txt that it gives, and the policies that are refused.

mod canonical;
mod commands;
mod diff;
mod etags;
mod files;
mod golden;
mod headers;
pub mod layer;
mod manual;
mod random;
mod robots_txt;

use serde_json::Value;

use crate::support::{Folder, Origin, reply};

/// An origin that answers as each request's own `X-Status` and `X-Field` fields tell it to.
fn obliging_origin() -> Origin {
    Origin::start(|request| {
        let status = request.field("x-status").map_or(200, |status| status.parse().unwrap());
        reply(status, &request.all("x-field"), if status == 304 { "" } else { "body" })
    })
}

/// `explain --json` of each URL, under the folder's policy.
#[track_caller]
fn explain(folder: &Folder, options: &[&str], urls: &[impl AsRef<str>]) -> Vec<Value> {
    let input: String = urls.iter().map(|url| format!("{}\n", url.as_ref())).collect();
    let run = crate::support::Run::of(
        folder.command(&[&["explain", "--json", "-"], options].concat()),
        input,
    );
    assert_eq!(run.code, 0, "{}", run.stderr);
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
