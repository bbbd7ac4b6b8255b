//! Crawls one host, and says what crawlers will make of it.
//!
//! The crawl only gathers what the site says. Findings are worked out afterwards from what it has, so
//! a crawl that was cut short still gives a report.

mod checks;
pub(crate) mod client;
mod compare;
pub(crate) mod crawl;
mod fix;
mod frontier;
mod html;
pub(crate) mod html_report;
pub(crate) mod kind;
pub(crate) mod page;
pub(crate) mod report;
mod robots;
mod sections;
mod sitemap;

pub(crate) use self::compare::Expected;
