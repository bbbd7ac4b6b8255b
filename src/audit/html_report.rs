//! The report as one page.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::kind::Severity;
use super::report::{AuditReport, Cause, EXAMPLES, Finding};
use super::rows::{Access, Row};
use super::sections::Section;
use crate::sheet::{self, prose};

const MOST_SECTIONS: usize = 20;
/// Keeps the page small enough to send; `--json` has every URL.
const MOST_URLS: usize = 500;
const VERDICTS: [(&str, &str); 3] = [
    ("allowed", "can be fetched and shown"),
    ("noindex", "fetched, and kept out of results"),
    ("url-only", "banned, but can be listed from links"),
];

pub(crate) fn render(report: &AuditReport<'_>) -> String {
    let severities =
        [(Severity::Error, "Errors"), (Severity::Warning, "Warnings"), (Severity::Note, "Notes")];
    let body = html! {
        dl.totals {
            div { dt { "URLs fetched" } dd { (report.rows.len()) } }
            @for (severity, label) in severities {
                @let count = report.count(severity);
                div class=[(count > 0).then_some(severity)] { dt { (label) } dd { (count) } }
            }
        }
        @if !report.sections.is_empty() { (picture(&report.sections)) }
        h2 { "Findings" }
        @if report.causes.is_empty() { p.card { "None: what the site tells crawlers agrees with itself." } }
        @for cause in &report.causes { (card(cause)) }
        (figures("Pages, by what Googlebot may do", &report.rows, |row| row.indexing.filter(|_| !row.is_embedded).map(|it| it.to_string())))
        (figures("URLs, by status", &report.rows, |row| Some(row.status.map_or("no answer".to_owned(), |it| it.to_string()))))
        @if !report.ai_access.is_empty() {
            h2 { "What robots.txt lets AI crawlers fetch" }
            div.card { @for access in &report.ai_access { (ai_set(access)) } }
        }
    };
    let remark = (!report.is_complete).then_some("The crawl was cut short.");
    sheet::page("What crawlers make of", report.url.as_str(), remark, &body)
}

/// Each figure opens to the URLs behind it.
fn figures(title: &str, rows: &[Row<'_>], figure: impl Fn(&Row<'_>) -> Option<String>) -> Markup {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.iter().for_each(|row| {
        figure(row).into_iter().for_each(|it| groups.entry(it).or_default().push(row.url))
    });
    html! {
        h2 { (title) }
        div.card {
            @for (name, urls) in groups {
                details {
                    summary { b { (name) } " " (urls.len()) }
                    ul.urls { @for url in urls.iter().take(MOST_URLS) { li { a href=(url) rel="noreferrer" { (url) } } } }
                    @if urls.len() > MOST_URLS { p.quiet { code { "--csv" } " lists the rest." } }
                }
            }
        }
    }
}

fn ai_set(Access { set, all, some, none }: &Access) -> Markup {
    let some: Vec<_> = some.iter().map(|(name, pages)| format!("{name} ({pages})")).collect();
    let parts = [
        ("every page", all.len(), all.join(", ")),
        ("some pages", some.len(), some.join(", ")),
        ("no page", none.len(), none.join(", ")),
    ];
    let parts = parts.iter().filter(|it| it.1 > 0);
    html! {
        details {
            summary { b { (set) } " " (parts.clone().map(|(what, count, _)| format!("{count} may fetch {what}")).collect::<Vec<_>>().join("; ")) }
            @for (what, _, names) in parts { p { b { (what) ": " } (names) } }
        }
    }
}

fn picture(sections: &[Section]) -> Markup {
    let (shown, rest) = sections.split_at(sections.len().min(MOST_SECTIONS));
    let others = (!rest.is_empty()).then(|| Section::sum(&format!("{} more", rest.len()), rest));
    let rows = || shown.iter().chain(&others);
    let largest = rows().map(Section::total).max().unwrap_or(1).max(1);
    html! {
        h2 { "Sections, as Googlebot sees them" }
        div.card {
            ul.legend {
                @for (name, meaning) in VERDICTS { li { i class=(name) {} b { (name) } " " (meaning) } }
            }
            table {
                tr { th { "Section" } th {} @for (name, _) in VERDICTS { th { (name) } } }
                @for section in rows() {
                    @let counts = [section.allowed, section.noindex, section.url_only];
                    tr {
                        td { code { (section.path) } }
                        td.bar {
                            div {
                                @for (count, (name, _)) in counts.iter().zip(VERDICTS).filter(|it| *it.0 > 0) {
                                    @let share = 100.0 * *count as f64 / largest as f64;
                                    i class=(name) title={ (count) " " (name) } style=(format!("width:{share:.2}%")) {}
                                }
                            }
                        }
                        @for count in counts { td.zero[count == 0] { (count) } }
                    }
                }
            }
        }
    }
}

fn card(cause: &Cause) -> Markup {
    let (first, rest) = cause.findings.split_at(cause.findings.len().min(EXAMPLES));
    html! {
        article class={ "card " (cause.severity) } {
            p.label { b { (cause.severity) } " " code { (cause.kind) } }
            h3 { (prose(&cause.message)) }
            p { (prose(cause.why)) }
            (urls(first))
            @if !rest.is_empty() {
                details {
                    summary { "and " (rest.len()) " more" }
                    (urls(&rest[..rest.len().min(MOST_URLS)]))
                    @if rest.len() > MOST_URLS { p.quiet { code { "--json" } " lists the rest." } }
                }
            }
            p { b { "Fix. " } (prose(cause.fix)) }
            @if let Some(lines) = &cause.policy_lines { pre { (lines) } }
        }
    }
}

/// Every URL here is HTTP or HTTPS, so a link to it runs nothing.
fn urls(findings: &[Finding]) -> Markup {
    html! {
        ul.urls {
            @for Finding { url, detail, .. } in findings {
                li { a href=(url) rel="noreferrer" { (url) } " " span.quiet { (prose(detail)) } }
            }
        }
    }
}
