//! What the reports share: one page with no script and nothing to load, and tables that can stand
//! in it or in a terminal. maud escapes all that a site or a log said.

use std::io::{self, Write};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::pattern::mistake::printable;

pub(crate) struct Table {
    pub(crate) title: String,
    pub(crate) note: String,
    /// One that starts with `<` is over text, and any other over numbers.
    pub(crate) headings: &'static [&'static str],
    pub(crate) rows: Vec<Vec<String>>,
}

/// `subject` follows `lead`, as in "What crawlers make of example.org".
pub(crate) fn page(lead: &str, subject: &str, remark: Option<&str>, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="robots" content="noindex";
                title { (lead) " " (subject) }
                style { (PreEscaped(include_str!("sheet.css"))) }
            }
            body {
                header {
                    p.quiet { (lead) }
                    h1 { (subject) }
                    p.quiet {
                        "crawlgate " (env!("CARGO_PKG_VERSION")) ", "
                        (jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M UTC"))
                        @if let Some(remark) = remark { ". " strong { (remark) } }
                    }
                }
                (body)
            }
        }
    };
    page.into_string()
}

/// Sets what stands between backticks as code.
pub(crate) fn prose(text: &str) -> Markup {
    html! {
        @for (nth, piece) in text.split('`').enumerate() {
            @if nth % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}

pub(crate) fn thousands(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

impl Table {
    fn columns(&self) -> impl Iterator<Item = (&'static str, bool)> {
        self.headings.iter().map(|it| it.strip_prefix('<').map_or((*it, false), |it| (it, true)))
    }

    pub(crate) fn html(&self, most_rows: usize) -> Markup {
        html! {
            h2 { (self.title) }
            div.card.data {
                @if !self.rows.is_empty() {
                    table {
                        tr { @for (heading, is_text) in self.columns() { th.text[is_text] { (heading) } } }
                        @for row in self.rows.iter().take(most_rows) {
                            tr {
                                @for (cell, (_, is_text)) in row.iter().zip(self.columns()) {
                                    td.text[is_text].long[cell.len() > 30].zero[cell == "0" || cell == "-"] { (printable(cell)) }
                                }
                            }
                        }
                    }
                }
                @for remark in self.remarks(most_rows) { p.quiet { (prose(&remark)) } }
            }
        }
    }

    pub(crate) fn write(&self, most_rows: usize, out: &mut impl Write) -> io::Result<()> {
        const WIDEST: usize = 64;
        let shorten = |cell: &str| match printable(cell).into_owned() {
            text if text.chars().count() > WIDEST => {
                text.chars().take(WIDEST - 1).chain(['…']).collect()
            }
            text => text,
        };
        let headings =
            (!self.rows.is_empty()).then(|| self.columns().map(|it| it.0.to_owned()).collect());
        let rows =
            self.rows.iter().take(most_rows).map(|row| row.iter().map(|it| shorten(it)).collect());
        let rows: Vec<Vec<String>> = headings.into_iter().chain(rows).collect();
        writeln!(out, "{}", self.title)?;
        for row in &rows {
            let cells =
                row.iter().zip(self.columns()).enumerate().map(|(nth, (cell, (_, is_text)))| {
                    let width = rows.iter().map(|row| row[nth].chars().count()).max().unwrap_or(0);
                    if is_text { format!("  {cell:<width$}") } else { format!("  {cell:>width$}") }
                });
            writeln!(out, "{}", cells.collect::<String>().trim_end())?;
        }
        self.remarks(most_rows).try_for_each(|remark| writeln!(out, "  {remark}"))?;
        writeln!(out)
    }

    fn remarks(&self, most_rows: usize) -> impl Iterator<Item = String> {
        let more = self.rows.len().checked_sub(most_rows).filter(|more| *more > 0);
        let more = more.map(|more| format!("`--json` has {} more.", thousands(more as u64)));
        more.into_iter().chain(self.note.lines().map(str::to_owned))
    }
}
