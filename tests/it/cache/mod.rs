//! An origin's responses in memory.

mod flights;
mod model;
mod storing;

use crate::support::{Message, Proxy, Run};

const FRESH: &str = "Cache-Control: max-age=3600";
const CACHE: &str = "cache = true\n[server]\nlisten_admin = '127.0.0.1:0'\n";

/// What the cache says that it did.
#[track_caller]
fn did(response: &Message) -> &str {
    response.field("cache-status").and_then(|it| it.strip_prefix("crawlgate; ")).unwrap()
}

fn purge(proxy: &Proxy, arguments: &[&str]) -> Run {
    proxy.folder.run(&[&["purge", "--socket", "control.sock"], arguments].concat())
}
