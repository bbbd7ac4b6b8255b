//! The report as one page with no script and nothing to load. maud escapes all that a site said.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::kind::Severity;
use super::report::{AuditReport, Cause, EXAMPLES, Finding};
use super::sections::Section;

const MOST_SECTIONS: usize = 20;
/// Keeps the page small enough to send; `--json` has every URL.
const MOST_URLS: usize = 500;
const VERDICTS: [(&str, &str); 3] = [
    ("allowed", "can be fetched and shown"),
    ("noindex", "fetched, and kept out of results"),
    ("url-only", "banned, but can be listed from links"),
];

pub(crate) fn render(report: &AuditReport) -> String {
    let severities =
        [(Severity::Error, "Errors"), (Severity::Warning, "Warnings"), (Severity::Note, "Notes")];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="robots" content="noindex";
                title { "Crawl audit of " (report.url) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                header {
                    p.quiet { "What crawlers make of" }
                    h1 { (report.url) }
                    p.quiet {
                        "crawlgate " (env!("CARGO_PKG_VERSION")) ", "
                        (jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M UTC"))
                        @if !report.is_complete { ". " strong { "The crawl was cut short." } }
                    }
                }
                dl.totals {
                    div { dt { "URLs fetched" } dd { (report.urls_fetched) } }
                    @for (severity, label) in severities {
                        @let count = report.count(severity);
                        div class=[(count > 0).then_some(severity)] { dt { (label) } dd { (count) } }
                    }
                }
                @if !report.sections.is_empty() { (picture(&report.sections)) }
                h2 { "Findings" }
                @if report.causes.is_empty() { p.card { "None: what the site tells crawlers agrees with itself." } }
                @for cause in &report.causes { (card(cause)) }
            }
        }
    };
    page.into_string()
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

/// Sets what stands between backticks as code.
fn prose(text: &str) -> Markup {
    html! {
        @for (nth, piece) in text.split('`').enumerate() {
            @if nth % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}
