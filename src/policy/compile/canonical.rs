//! One `canonical` entry.

use super::site::on_site;
use super::tag::TagCompiler;
use crate::config::code::Code;
use crate::config::file::CanonicalEntry;
use crate::config::report::Report;
use crate::config::value::At;
use crate::pattern::sample::FILLER;
use crate::pattern::template::{PathTemplate, UrlTemplate};
use crate::policy::canonical::CanonicalRule;
use crate::policy::outline::CanonicalOutline;

pub(super) fn compile(
    entry: &At<CanonicalEntry>,
    url: Option<&str>,
    tags: &mut TagCompiler<'_>,
    report: &mut Report,
) -> Option<(CanonicalRule, CanonicalOutline)> {
    let except = tags.globs(&entry.except, report);
    let (Some(from_text), Some(to)) = (&entry.from, &entry.to) else {
        (report.missing(
            Code::MissingKey,
            entry.span,
            "a canonical entry needs both `from` and `to`",
        ))
        .help("for example, `from = \"/{page...}.md\"` and `to = \"/{page}/\"`");
        return None;
    };
    let from = report.parse(Code::BadCanonical, from_text, PathTemplate::parse)?;
    let to =
        report.parse(Code::BadCanonical, to, |to| UrlTemplate::parse(&on_site(to, url)?, &from))?;
    let outline = CanonicalOutline { sample: from_text.with(from.sample(FILLER)), except };
    Some((CanonicalRule { from, to, line: tags.line(entry.span) }, outline))
}
