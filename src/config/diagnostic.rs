//! One problem with a policy: where it is, why it matters, and how to fix it.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Serialize;

use super::code::Code;
use super::source::{Source, Span};
use crate::pattern::mistake::printable;

/// A generated policy may be one line of megabytes, so only this much of a line is quoted.
const QUOTED_BYTES: usize = 400;

/// Whether a problem keeps a policy from loading.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The policy does not load.
    Error,
    /// It loads, but probably does not do what was meant.
    Warning,
}

/// An error or a warning about a policy. It displays as rustc's do, with the source line and a fix.
#[derive(Debug, Clone, Serialize)]
pub struct Diagnostic {
    pub(crate) severity: Severity,
    pub(crate) code: Code,
    pub(crate) message: String,
    #[serde(flatten)]
    pub(crate) place: Option<Place>,
    related: Vec<Related>,
    /// A URL that shows the fault.
    pub(crate) example: Option<String>,
    #[serde(skip)]
    consequence: String,
    help: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
struct Related {
    #[serde(flatten)]
    place: Place,
    label: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Place {
    pub(crate) file: String,
    pub(crate) line: usize,
    pub(crate) column: usize,
    source_line: String,
    #[serde(skip)]
    marked: std::ops::Range<usize>,
}

impl Place {
    pub(crate) fn new(source: &Source, span: Span) -> Self {
        let text = &source.text;
        // The end of the file, as where an unclosed array ends, is shown on the last line with text.
        let start = text.floor_char_boundary(span.start.min(text.trim_end().len()));
        let line = source.line_span(start);
        let from = text.floor_char_boundary(line.start.max(start.saturating_sub(QUOTED_BYTES)));
        let to = text.floor_char_boundary(line.end.min(start + QUOTED_BYTES));
        let end = text.floor_char_boundary(span.end.clamp(start, to));
        let shown = |part: &str| printable(&part.replace('\t', " ")).into_owned();
        let (before, marked) = (shown(&text[from..start]), shown(&text[start..end]));
        Self {
            file: printable(&source.name).into_owned(),
            line: source.line(start),
            column: text[line.start..start].chars().count() + 1,
            marked: before.len()..before.len() + marked.len(),
            source_line: before + &marked + &shown(&text[end..to]),
        }
    }

    fn snippet(&self) -> Snippet<'_, annotate_snippets::Annotation<'_>> {
        Snippet::source(&self.source_line).path(&self.file).line_start(self.line)
    }
}

impl Diagnostic {
    /// Whether it keeps the policy from loading.
    #[must_use]
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// Its kind.
    #[must_use]
    pub fn code(&self) -> Code {
        self.code
    }

    /// What is wrong, in one line.
    #[must_use]
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The file, line and column, both counted from 1.
    #[must_use]
    pub fn location(&self) -> Option<(&str, usize, usize)> {
        self.place.as_ref().map(|place| (place.file.as_str(), place.line, place.column))
    }

    /// A URL that shows the fault.
    #[must_use]
    pub fn example(&self) -> Option<&str> {
        self.example.as_deref()
    }

    /// How to put it right.
    #[must_use]
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }
    pub(crate) fn new(severity: Severity, code: Code, place: Option<Place>, message: &str) -> Self {
        let (related, consequence) = Default::default();
        Self {
            severity,
            code,
            message: shorten(message),
            place,
            related,
            example: None,
            consequence,
            help: None,
        }
    }

    pub(crate) fn set_help(&mut self, help: &str) {
        self.help = Some(shorten(help));
    }

    pub(crate) fn set_example(&mut self, url: &str, consequence: &str) {
        self.example = Some(printable(url).into_owned());
        self.consequence = shorten(consequence);
    }

    pub(crate) fn add_related(&mut self, place: Place, label: &str) {
        self.related.push(Related { place, label: shorten(label) });
    }

    pub(crate) fn render(&self, renderer: &Renderer) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let primary = self
            .place
            .iter()
            .map(|at| at.snippet().annotation(AnnotationKind::Primary.span(at.marked.clone())));
        let related = self.related.iter().map(|Related { place, label }| {
            place
                .snippet()
                .annotation(AnnotationKind::Context.span(place.marked.clone()).label(label))
        });
        let example = self.example.iter().map(|url| format!("{url} {}", self.consequence));
        let group = (level
            .primary_title(&self.message)
            .id(self.code.to_string())
            .elements(primary.chain(related)))
        .elements(example.map(|text| Level::NOTE.with_name("example").message(text)))
        .elements(self.help.iter().map(|help| Level::HELP.message(help)));
        renderer.render(&[group])
    }
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}

/// Messages quote the author's text, which may be of any length and hold anything.
pub(crate) fn shorten(text: &str) -> String {
    let (head, tail) =
        (text.floor_char_boundary(QUOTED_BYTES), text.len().saturating_sub(QUOTED_BYTES));
    if tail <= head {
        return printable(text).into_owned();
    }
    format!("{}…{}", printable(&text[..head]), printable(&text[text.ceil_char_boundary(tail)..]))
}
