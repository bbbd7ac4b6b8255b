//! Crawls one host or one folder, and says what crawlers will make of it.
//!
//! The crawl only gathers what the site says. Findings are worked out afterwards from what it has, so
//! a crawl that was cut short still gives a report.

mod canonicals;
mod checks;
pub(crate) mod client;
mod compare;
pub(crate) mod crawl;
mod fix;
mod frontier;
mod html;
pub(crate) mod html_report;
pub(crate) mod kind;
pub(crate) mod local;
pub(crate) mod page;
pub(crate) mod report;
mod robots;
pub(crate) mod rows;
mod sections;
mod sitemap;

pub(crate) use self::compare::Expected;

/// For a folder that names no host of its own.
pub(crate) const NO_HOST: &str = "site.invalid";
