//! The report as one page.

use jiff::ToSpan;
use maud::{Markup, html};

use super::summary::Summary;
use super::tables;
use crate::sheet::{self, thousands};

/// Keeps the page small enough to send; `--json` has the rest.
const MOST_ROWS: usize = 100;
const MOST_DAYS: i64 = 120;
/// The busiest crawlers have a colour each, and the rest share one.
const COLOURS: usize = 6;

pub(crate) fn render(summary: &Summary) -> String {
    let total = summary.total();
    let totals = [
        ("Requests", summary.requests, None),
        ("From known crawlers", total.requests, None),
        ("From impostors", total.impostors, Some("warning")),
        ("Against robots.txt", total.violations, Some("error")),
    ];
    // Where nobody was checked, a count of no impostors would mislead.
    let is_checked = total.verified + total.impostors > 0;
    let totals = totals.into_iter().filter(|it| is_checked || it.2 != Some("warning"));
    let body = html! {
        dl.totals {
            @for (label, count, class) in totals {
                div class=[class.filter(|_| count > 0)] { dt { (label) } dd { (thousands(count)) } }
            }
        }
        @if let Some(chart) = chart(summary) { (chart) }
        @for table in std::iter::once(tables::who_came(summary)).chain(tables::answers(summary)) {
            (table.html(MOST_ROWS))
        }
    };
    let remark = format!(
        "{} of {} lines could not be read.",
        thousands(summary.unreadable),
        thousands(summary.lines)
    );
    sheet::page(
        "What crawlers did",
        &summary.period(),
        (summary.unreadable > 0).then_some(&remark),
        &body,
    )
}

fn chart(summary: &Summary) -> Option<Markup> {
    let all_days = || summary.crawlers.iter().flat_map(|it| it.group.days.keys().copied());
    let last = all_days().max()?;
    let first = all_days().min()?.max(last - (MOST_DAYS - 1).days());
    let (named, rest) = summary.crawlers.split_at(summary.crawlers.len().min(COLOURS));
    let series = named
        .chunks(1)
        .map(|it| (it[0].group.name, it))
        .chain((!rest.is_empty()).then_some(("others", rest)));
    let series: Vec<_> = series.collect();
    let columns = first.series(1.day()).take_while(|day| *day <= last).map(|day| {
        let sum = |crawlers: &[super::summary::OneCrawler]| {
            crawlers.iter().filter_map(|it| it.group.days.get(&day)).map(|it| it.requests).sum()
        };
        (day, series.iter().map(|it| sum(it.1)).collect::<Vec<u64>>())
    });
    let columns: Vec<_> = columns.collect();
    let tallest: u64 = columns.iter().map(|it| it.1.iter().sum()).max()?;
    Some(html! {
        h2 { "Requests by day" @if all_days().any(|it| it < first) { ", in the last " (MOST_DAYS) " days" } }
        div.card {
            ul.legend { @for (nth, (name, _)) in series.iter().enumerate() { li { i class={ "series-" (nth) } {} b { (name) } } } }
            p.axis { "The busiest day had " (thousands(tallest)) "." }
            div.chart role="img" aria-label="Requests by day and crawler" {
                @for (day, counts) in &columns {
                    div {
                        @for (nth, &count) in counts.iter().enumerate().filter(|it| *it.1 > 0) {
                            i class={ "series-" (nth) } title={ (day) ": " (series[nth].0) " " (thousands(count)) }
                                style=(format!("height:{:.2}%", 100.0 * count as f64 / tallest as f64)) {}
                        }
                    }
                }
            }
            p.axis { span { (first) } span { (last) } }
        }
    })
}
