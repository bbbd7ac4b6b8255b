//! The site's own robots.txt and sitemaps, changed by the policy.

mod robots;
mod sitemaps;

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use crate::support::{Folder, Origin, Proxy, reply};

/// An origin that gives one answer to everything, and the way to change it.
fn changing(first: Vec<u8>) -> (Origin, impl Fn(Vec<u8>)) {
    let answer = Arc::new(Mutex::new(first));
    let shared = Arc::clone(&answer);
    (Origin::start(move |_| shared.lock().unwrap().clone()), move |next| {
        *answer.lock().unwrap() = next
    })
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

fn gunzip(bytes: &[u8]) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(bytes).read_to_string(&mut text).unwrap();
    text
}
