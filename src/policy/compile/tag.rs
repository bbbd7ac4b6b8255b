//! The entries that select pages by glob: `tag`, `header` and `gone`, and the rule behind `noindex = true`.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;

use super::{directives, header};
use crate::config::code::Code;
use crate::config::document::Document;
use crate::config::file::{GoneEntry, HeaderEntry, TagEntry};
use crate::config::report::Report;
use crate::config::source::{Cited, Span};
use crate::config::value::{At, List, Text};
use crate::pattern::glob::Glob;
use crate::pattern::media::TypePattern;
use crate::pattern::mistake::Mistake;
use crate::pattern::query::{ParameterGlob, QueryRule};
use crate::policy::ids::{ByRule, RuleId};
use crate::policy::outline::RuleOutline;
use crate::policy::rule::{Effect, TagRule};
use crate::tags::directive::{Directive, Flags};
use crate::tags::set::TagSet;

/// A few bytes of braces can ask for megabytes, so what they add to a policy's globs is bounded: by
/// this many segments, and one more for each [`BYTES_A_SEGMENT`] of the policy.
const SEGMENTS_FROM_BRACES: usize = 50_000;
const BYTES_A_SEGMENT: usize = 12;
/// The keys by which an entry selects responses.
struct Selector<'a> {
    span: Span,
    name: Option<&'a Text>,
    paths: &'a List,
    except: &'a List,
    paths_file: Option<&'a Text>,
    ignore_case: bool,
    types: &'a List,
    query: &'a List,
    except_query: &'a List,
}

/// The entries are separate structs, as flattened keys would lose their places.
macro_rules! selector {
    ($entry:ident) => {
        selector!($entry, $entry.ignore_case, &$entry.types, &$entry.query, &$entry.except_query)
    };
    ($entry:ident, $ignore_case:expr, $types:expr, $query:expr, $except_query:expr) => {
        Selector {
            span: $entry.span,
            name: $entry.name.as_ref(),
            paths: &$entry.paths,
            except: &$entry.except,
            paths_file: $entry.paths_file.as_ref(),
            ignore_case: $ignore_case,
            types: $types,
            query: $query,
            except_query: $except_query,
        }
    };
}

pub(super) struct TagCompiler<'a> {
    pub(super) document: &'a Document,
    pub(super) rules: ByRule<Arc<TagRule>>,
    pub(super) outlines: ByRule<RuleOutline>,
    effects: HashSet<Arc<Effect>>,
    /// How many more segments braces may add. Below zero once they have added too many.
    room: isize,
}

impl<'a> TagCompiler<'a> {
    pub(super) fn new(document: &'a Document) -> Self {
        Self {
            document,
            rules: ByRule::new(),
            outlines: ByRule::new(),
            effects: HashSet::default(),
            room: most_from_braces(document) as isize,
        }
    }

    /// Adds one table's rules, and returns their positions.
    pub(super) fn add_entries(
        &mut self,
        tags: &[At<TagEntry>],
        headers: &[At<HeaderEntry>],
        gone: &[At<GoneEntry>],
        noindex: Option<At<bool>>,
        report: &mut Report,
    ) -> Range<RuleId> {
        let start = self.rules.next_key();
        if let Some(switch) = noindex {
            let paths = vec![switch.with(Glob::whole_site())];
            let outline = RuleOutline {
                span: switch.span,
                is_site_switch: true,
                paths,
                ..RuleOutline::default()
            };
            let tags = TagSet::from_source([(None, Directive::Flags(Flags::NOINDEX))]);
            self.push(Some("noindex"), outline, None, Effect::new(Vec::new(), tags), None);
        }
        for entry in tags {
            let effect =
                |types, report: &mut Report| Effect::new(types, directives::compile(entry, report));
            self.add_entry(&selector!(entry), None, effect, report);
            self.outlines
                .last_mut()
                .into_iter()
                .for_each(|it| it.even_if_blocked = entry.even_if_blocked);
        }
        for entry in headers {
            let effect = |types, report: &mut Report| {
                Effect::new(types, TagSet::default()).editing(header::edits(entry, report))
            };
            self.add_entry(&selector!(entry), None, effect, report);
        }
        for entry in gone {
            let effect = |types, report: &mut Report| {
                if entry.paths.span.is_none() && entry.paths_file.is_none() {
                    (report.missing(
                        Code::MissingKey,
                        entry.span,
                        "a gone entry needs `paths` or `paths_file`",
                    ))
                    .help("write `paths = \"/**\"` if the whole site is meant");
                }
                Effect::new(types, TagSet::default())
            };
            let cited = Cited::new(&self.document.source, entry.span);
            self.add_entry(
                &selector!(entry, false, List::ABSENT, List::ABSENT, List::ABSENT),
                Some(cited),
                effect,
                report,
            );
        }
        start..self.rules.next_key()
    }

    fn add_entry(
        &mut self,
        entry: &Selector<'_>,
        gone: Option<Cited>,
        effect: impl FnOnce(Vec<TypePattern>, &mut Report) -> Effect,
        report: &mut Report,
    ) {
        let errors = report.errors();
        for (key, list) in [("paths", entry.paths), ("types", entry.types), ("query", entry.query)]
        {
            if let Some(span) = list.span.filter(|_| list.is_empty()) {
                (report.error(Code::EmptyList, span, format!("an empty `{key}` matches nothing")))
                    .help("remove the key to match everything, or remove the entry; a list that may be empty is a `paths_file`");
            }
        }
        let names_no_path = entry.paths.span.is_none() && entry.paths_file.is_none();
        let outline = RuleOutline {
            span: entry.span,
            is_site_switch: false,
            paths: if names_no_path {
                vec![At { span: entry.span, value: Glob::whole_site() }]
            } else {
                self.globs(entry.paths, report)
            },
            except: self.globs(entry.except, report),
            ignore_case: entry.ignore_case,
            list: entry.paths_file.map(|name| name.value.clone()),
            even_if_blocked: false,
        };
        let mut parameters = |list: &List| -> Vec<_> {
            list.iter()
                .filter_map(|text| {
                    self.expand(text, ParameterGlob::parse, ParameterGlob::added_by_braces, report)
                })
                .collect()
        };
        let (wanted, excepted) = (parameters(entry.query), parameters(entry.except_query));
        let query = (wanted.len() + excepted.len() > 0)
            .then(|| QueryRule::new(&wanted, &excepted, entry.ignore_case));
        let types = entry
            .types
            .iter()
            .filter_map(|text| report.parse(Code::BadType, text, TypePattern::parse))
            .collect();
        let effect = effect(types, report);
        // A broken entry matches nothing, but stays, so that its list's lines are still checked.
        let is_broken = report.errors() > errors || self.room < 0 || report.is_damaged(entry.span);
        let outline =
            if is_broken { RuleOutline { paths: Vec::new(), ..outline } } else { outline };
        let effect = if is_broken { Effect::new(Vec::new(), TagSet::default()) } else { effect };
        self.push(
            entry.name.map(|name| name.as_str()),
            outline,
            query.filter(|_| !is_broken),
            effect,
            gone.filter(|_| !is_broken),
        );
    }

    fn push(
        &mut self,
        name: Option<&str>,
        outline: RuleOutline,
        query: Option<QueryRule>,
        effect: Effect,
        gone: Option<Cited>,
    ) {
        let effect = self.effects.get(&effect).cloned().unwrap_or_else(|| Arc::new(effect));
        self.effects.insert(Arc::clone(&effect));
        let line = self.line(outline.span);
        let label = name.map_or_else(|| format!("line {line}").into(), Arc::from);
        let (id, is_named, query) = (self.rules.next_key(), name.is_some(), query.map(Box::new));
        self.rules.push(Arc::new(TagRule {
            id,
            label,
            is_named,
            line,
            query,
            effect,
            gone: gone.map(Box::new),
        }));
        self.outlines.push(outline);
    }

    pub(super) fn globs(&mut self, texts: &[Text], report: &mut Report) -> Vec<At<Glob>> {
        let mut globs = Vec::with_capacity(texts.len());
        for text in texts {
            let Some(glob) = self.expand(text, Glob::parse, Glob::added_by_braces, report) else {
                continue;
            };
            if let Some(deeper) = Glob::deeper_spelling(text) {
                (report.warning(
                    Code::OneLevelGlob,
                    text.span,
                    format!("`{text}` matches one level only"),
                ))
                .help(format!(
                    "write `{deeper}` for every depth, or `{}` if one level is meant",
                    text.replacen("/*", "/{*}", usize::MAX)
                ));
            }
            globs.push(text.with(glob));
        }
        globs
    }

    /// Parses a glob, unless the policy's globs have grown too many.
    fn expand<T>(
        &mut self,
        text: &Text,
        parse: fn(&str) -> Result<T, Mistake>,
        size: fn(&T) -> usize,
        report: &mut Report,
    ) -> Option<T> {
        if self.room < 0 {
            return None;
        }
        let glob = report.parse(Code::BadGlob, text, parse)?;
        self.room -= size(&glob) as isize;
        if self.room < 0 {
            let most = most_from_braces(self.document);
            let problem = format!("braces add over {most} segments to the policy's globs");
            report
                .error(Code::TooManyGlobs, text.span, problem)
                .help("use `*` or a class such as `[0-9]`, or move single pages to a `paths_file`");
        }
        Some(glob)
    }

    pub(super) fn line(&self, span: Span) -> usize {
        self.document.source.line(span.start)
    }
}

fn most_from_braces(document: &Document) -> usize {
    SEGMENTS_FROM_BRACES + document.source.text.len() / BYTES_A_SEGMENT
}
