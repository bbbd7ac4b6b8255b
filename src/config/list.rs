//! Lists as people keep them: one entry a line, or a table that a spreadsheet saved.

use std::borrow::Cow;

use super::source::{Source, Span};
use crate::pattern::mistake::Mistake;
use crate::pattern::path::Address;

type Row = (Span, Vec<String>);
/// From, to, and a status or nothing.
type Redirect = Result<[String; 3], Mistake>;

/// An export may have a title and a few remarks above its header row.
const MOST_ABOVE: usize = 8;
/// A lone column's heading must be one of these, or a page with a typo could pass for it.
const HEADINGS: [&str; 8] = ["url", "address", "page", "top page", "path", "link", "loc", "uri"];

/// The pages in a list. Of a table, they are the first column that holds a path or URL.
pub(crate) fn pages(list: &Source) -> Box<dyn Iterator<Item = (Span, Cow<'_, str>)> + '_> {
    let Some((_, rows)) = table(list) else {
        return Box::new(list.entries().map(|(span, text)| (span, text.into())));
    };
    let mut column = None;
    Box::new(rows.filter_map(move |(span, mut cells)| {
        column = column.or_else(|| cells.iter().position(|cell| is_address(cell)));
        let cell = std::mem::take(cells.get_mut(column.unwrap_or(0))?);
        (!cell.is_empty()).then(|| (span, cell.into()))
    }))
}

/// The redirects in a list. Of a table, they are the first two columns that hold a path or URL,
/// unless the headings put the target first.
pub(crate) fn redirects(list: &Source) -> Box<dyn Iterator<Item = (Span, Redirect)> + '_> {
    let Some((headings, rows)) = table(list) else {
        // A header row may be parted by spaces too.
        let lines = list.entries().enumerate().filter(|(nth, (_, line))| {
            *nth > 0
                || line.contains('/')
                || is_slashless_row(line)
                || column(&[line.to_lowercase()], &TARGETS).is_none()
        });
        return Box::new(lines.map(|(_, (span, line))| (span, redirect_line(line))));
    };
    let rows: Vec<_> = rows.collect();
    let mut found = rows
        .first()
        .into_iter()
        .flat_map(|(_, cells)| (0..).zip(cells))
        .filter(|it| is_address(it.1));
    let by_content = (found.next().map_or(0, |it| it.0), found.next().map_or(1, |it| it.0));
    let by_heading = column(&headings, &["from", "source", "old"]).zip(column(&headings, &TARGETS));
    let (from, to) = by_heading.filter(|(from, to)| from != to).unwrap_or(by_content);
    let headed =
        column(&headings, &["status", "code", "type"]).filter(|at| ![from, to].contains(at));
    let width = rows.iter().map(|(_, cells)| cells.len()).max().unwrap_or(0);
    let status =
        headed.into_iter().chain(0..width).find(|at| holds_statuses(&rows, *at)).or(headed);
    Box::new(rows.into_iter().map(move |(span, cells)| {
        let cell = |at: usize| cells.get(at).cloned().unwrap_or_default();
        // A status under no heading of its own is still one.
        let unheaded = || {
            Some(cell(from.max(to) + 1))
                .filter(|_| headings.get(from.max(to) + 1).is_none_or(String::is_empty))
        };
        (
            span,
            whole([cell(from), cell(to), status.map(cell).or_else(unheaded).unwrap_or_default()]),
        )
    }))
}

/// Whether a column has a 3xx, and statuses in at least half its cells, so that a typo in one is
/// reported and does not hide the column.
fn holds_statuses(rows: &[Row], at: usize) -> bool {
    let cells = || rows.iter().filter_map(|(_, cells)| cells.get(at)).filter(|it| !it.is_empty());
    let numbers = || cells().filter_map(|it| it.trim_end_matches(".0").parse::<u16>().ok());
    numbers().any(|it| matches!(it, 301..=308))
        && numbers().filter(|it| matches!(it, 200 | 301..=308 | 404 | 410)).count() * 2
            >= cells().count()
}

/// Whether a line starts with two pages that lack their slash or scheme, and so is no header row.
fn is_slashless_row(line: &str) -> bool {
    let is_page = |cell: &str| {
        let cell = cell.trim_matches([' ', '"', '.']).to_lowercase();
        cell.contains(['/', '.', '-'])
            && cell.contains(char::is_alphabetic)
            && !cell.contains(' ')
            && !["-url", "-uri", "-path"].iter().any(|it| cell.ends_with(it))
    };
    let delimiters: &[char] =
        if line.contains([',', ';', '\t']) { &[',', ';', '\t'] } else { &[' '] };
    line.split(delimiters).filter(|it| !it.is_empty()).take(2).filter(|it| is_page(it)).count() == 2
}

const TARGETS: [&str; 4] = ["to", "target", "destination", "new"];

/// The first column whose heading has one of `words`.
fn column(headings: &[String], words: &[&str]) -> Option<usize> {
    headings
        .iter()
        .position(|it| it.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word)))
}

fn redirect_line(line: &str) -> Redirect {
    let cells: Vec<_> = match line.contains('\t') {
        true => line.split('\t').map(str::trim).filter(|cell| !cell.is_empty()).collect(),
        false => line.split_whitespace().map(|word| word.trim_end_matches([',', ';'])).collect(),
    };
    let is_row =
        line.split([',', ';']).filter(|it| is_address(it.trim_matches([' ', '"']))).count() > 1;
    match cells[..] {
        _ if is_row && !cells.get(1).is_some_and(|to| is_address(to)) => Err(Mistake::new(
            format!("`{line}` reads like a row of a table"),
            "put a header row such as `From,To` above it",
        )),
        [from, to] => whole([from, to, ""].map(str::to_owned)),
        [from, to, status] => whole([from, to, status].map(str::to_owned)),
        _ => Err(Mistake::new(
            format!("`{line}` is not `FROM TO [STATUS]`"),
            "write a space in a path as `%20`; put a header row such as `From,To` above a table",
        )),
    }
}

fn whole(row: [String; 3]) -> Redirect {
    match row[..2].iter().any(String::is_empty) {
        true => Err(Mistake::new(
            "this row lacks its source or its target",
            "give both; a page with no successor is a `gone` entry",
        )),
        false => Ok(row),
    }
}

/// The headings in lower case, and the rows below them with their cells trimmed. `None` if the
/// list has no header row.
fn table(list: &Source) -> Option<(Vec<String>, impl Iterator<Item = Row>)> {
    let has_address =
        |line: &str| line.split([',', ';', '\t', '"']).any(|it| is_address(it.trim()));
    let above = list
        .entries()
        .take_while(|(_, line)| !has_address(line) && !is_slashless_row(line))
        .take(MOST_ABOVE);
    let (header, line) = above.filter(|(_, line)| line.contains(char::is_alphabetic)).last()?;
    // Entries are trimmed, and a first column may have no heading.
    let header = list.line_span(header.start);
    let count = |delimiter: &u8| {
        list.text[header.start..header.end].matches(char::from(*delimiter)).count()
    };
    let delimiter = [b',', b';', b'\t'].into_iter().filter(|it| count(it) > 0).max_by_key(count);
    let heading = line.trim_matches('"').trim_end_matches(['s', 'S']);
    if delimiter.is_none() && !HEADINGS.iter().any(|it| heading.eq_ignore_ascii_case(it)) {
        return None;
    }
    let records = |text| {
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).flexible(true).delimiter(delimiter.unwrap_or(b'\t'));
        // The text is UTF-8 in memory, and rows may differ in length, so no record can fail.
        reader.from_reader(str::as_bytes(text)).into_records().flatten()
    };
    let headings = records(&list.text[header.start..header.end]).next()?;
    let rows = records(&list.text[header.end..]).filter_map(move |record| {
        let rest =
            list.text[header.end + record.position()?.byte() as usize..].trim_start_matches('\n');
        let cells: Vec<String> = record.iter().map(|cell| cell.trim().to_owned()).collect();
        let is_comment = cells.iter().find(|cell| !cell.is_empty())?.starts_with('#');
        (!is_comment).then(|| (list.line_span(list.text.len() - rest.len()), cells))
    });
    Some((headings.iter().map(|it| it.trim().to_lowercase()).collect(), rows))
}

fn is_address(text: &str) -> bool {
    Address::parse(text).is_some()
}
