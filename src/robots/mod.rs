//! robots.txt: reading it as Google does, judging a URL by it, and writing one that every parser
//! reads alike.

pub(crate) mod agent;
pub(crate) mod crawlers;
pub(crate) mod file;
pub(crate) mod join;
pub(crate) mod parse;
pub(crate) mod pattern;
pub(crate) mod rules;

#[cfg(test)]
mod tests;

/// Crawlers drop whatever lies past this many bytes (RFC 9309 2.5).
pub(crate) const LARGEST_FILE: usize = 500 * 1024;
