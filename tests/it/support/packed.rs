//! Text that is worth packing, and a look into the store.

use std::io::Read;

use super::{Message, Proxy};

/// About 20 KB of text, different for each seed.
pub fn page(seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..3000)
        .map(|_| {
            rng.choice(["<p>the ", "quick ", "brown ", "crawler ", "reads ", "</p>\n"]).unwrap()
        })
        .collect()
}

pub fn plain(response: &Message) -> Vec<u8> {
    let (body, mut plain) = (&response.body[..], Vec::new());
    match response.field("content-encoding") {
        Some("br") => brotli::Decompressor::new(body, 4096).read_to_end(&mut plain).unwrap(),
        Some("gzip") => flate2::read::GzDecoder::new(body).read_to_end(&mut plain).unwrap(),
        _ => return body.to_vec(),
    };
    plain
}

/// One of the `memory` metrics.
pub fn metric(proxy: &Proxy, name: &str) -> usize {
    let text = proxy.admin("GET /metrics").text().to_owned();
    text.lines()
        .find_map(|line| line.strip_prefix(&format!("crawlgate_memory_{name} "))?.parse().ok())
        .unwrap()
}
