//! Lists as people keep them: one entry a line, or a table that a spreadsheet saved.

use std::borrow::Cow;

use super::source::{Source, Span};
use crate::pattern::path::Address;

/// An export may have a title and a few remarks above its header row.
const MOST_ABOVE: usize = 8;
/// A lone column's heading must be one of these, or a page with a typo could pass for it.
const HEADINGS: [&str; 8] = ["url", "address", "page", "top page", "path", "link", "loc", "uri"];

/// The pages in a list. Of a table, they are the first column that holds a path or URL.
pub(crate) fn pages(list: &Source) -> Box<dyn Iterator<Item = (Span, Cow<'_, str>)> + '_> {
    let Some(rows) = table(list) else {
        return Box::new(list.entries().map(|(span, text)| (span, text.into())));
    };
    let mut column = None;
    Box::new(rows.filter_map(move |(span, mut cells)| {
        column = column.or_else(|| cells.iter().position(|cell| is_address(cell)));
        let cell = std::mem::take(cells.get_mut(column.unwrap_or(0))?);
        (!cell.is_empty()).then(|| (span, cell.into()))
    }))
}

/// The rows below the header, with their cells trimmed. `None` if the list has no header row.
pub(crate) fn table(list: &Source) -> Option<impl Iterator<Item = (Span, Vec<String>)>> {
    let has_address =
        |line: &str| line.split([',', ';', '\t', '"']).any(|it| is_address(it.trim()));
    let above = list.entries().take_while(|(_, line)| !has_address(line)).take(MOST_ABOVE);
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
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter.unwrap_or(b'\t'))
        .from_reader(&list.text.as_bytes()[header.end..]);
    // The text is UTF-8 in memory, and rows may differ in length, so no record can fail.
    Some(reader.into_records().flatten().filter_map(move |record| {
        let rest =
            list.text[header.end + record.position()?.byte() as usize..].trim_start_matches('\n');
        let cells: Vec<String> = record.iter().map(|cell| cell.trim().to_owned()).collect();
        let is_comment = cells.iter().find(|cell| !cell.is_empty())?.starts_with('#');
        (!is_comment).then(|| (list.line_span(list.text.len() - rest.len()), cells))
    }))
}

fn is_address(text: &str) -> bool {
    Address::parse(text).is_some()
}
