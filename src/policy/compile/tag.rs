//! `tag` entries, and the rule behind `noindex = true`.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;

use super::crawlers;
use crate::config::code::Code;
use crate::config::document::Document;
use crate::config::file::TagEntry;
use crate::config::report::Report;
use crate::config::source::Span;
use crate::config::value::{At, List, Text};
use crate::pattern::glob::Glob;
use crate::pattern::media::TypePattern;
use crate::pattern::mistake::Mistake;
use crate::pattern::query::{ParameterGlob, QueryRule};
use crate::policy::ids::{ByRule, RuleId};
use crate::policy::outline::RuleOutline;
use crate::policy::rule::{Effect, TagRule};
use crate::tags::directive::{self, Directive, Flags};
use crate::tags::set::{Directives, TagSet};

/// A few bytes of braces can ask for megabytes, so what they add to a policy's globs is bounded: by
/// this many segments, and one more for each [`BYTES_A_SEGMENT`] of the policy.
const SEGMENTS_FROM_BRACES: usize = 50_000;
const BYTES_A_SEGMENT: usize = 12;
/// Each directive is sent once for each crawler, and no client takes a header much longer.
const MOST_SENT: usize = 1000;

pub(super) struct TagCompiler<'a> {
    document: &'a Document,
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
        entries: &[At<TagEntry>],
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
            self.push(Some("noindex"), outline, None, Effect::new(Vec::new(), tags));
        }
        for entry in entries {
            self.add_entry(entry, report);
        }
        start..self.rules.next_key()
    }

    fn add_entry(&mut self, entry: &At<TagEntry>, report: &mut Report) {
        let errors = report.errors();
        for (key, list) in
            [("paths", &entry.paths), ("types", &entry.types), ("query", &entry.query)]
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
                vec![entry.with(Glob::whole_site())]
            } else {
                self.globs(&entry.paths, report)
            },
            except: self.globs(&entry.except, report),
            ignore_case: entry.ignore_case,
            list: entry.paths_file.as_ref().map(|name| name.value.clone()),
            even_if_blocked: entry.even_if_blocked,
        };
        let mut parameters = |list: &List| -> Vec<_> {
            list.iter()
                .filter_map(|text| {
                    self.expand(text, ParameterGlob::parse, ParameterGlob::added_by_braces, report)
                })
                .collect()
        };
        let (wanted, excepted) = (parameters(&entry.query), parameters(&entry.except_query));
        let query = (wanted.len() + excepted.len() > 0)
            .then(|| QueryRule::new(&wanted, &excepted, entry.ignore_case));
        let types = entry
            .types
            .iter()
            .filter_map(|text| report.parse(Code::BadType, text, TypePattern::parse))
            .collect();
        let directives = directives(entry, report);
        let (mut names, _) = crawlers::names(&entry.crawlers, &[], report);
        if names.contains(&"*") {
            names = vec!["*"];
        }
        if names.len() * directives.len() > MOST_SENT {
            let problem = format!(
                "with each crawler's counted apart, this entry sends over {MOST_SENT} directives"
            );
            report
                .error(Code::HeaderTooLarge, entry.span, problem)
                .help("name fewer crawlers, or none to mean all");
            names.clear();
        }
        let said = names.into_iter().flat_map(|name| {
            directives.iter().map(move |it| ((name != "*").then(|| name.to_owned()), it.clone()))
        });
        let effect = Effect::new(types, TagSet::from_source(said));
        // A broken entry matches nothing, but stays, so that its list's lines are still checked.
        let is_broken = report.errors() > errors || self.room < 0 || report.is_damaged(entry.span);
        let outline =
            if is_broken { RuleOutline { paths: Vec::new(), ..outline } } else { outline };
        let effect = if is_broken { Effect::new(Vec::new(), TagSet::default()) } else { effect };
        self.push(
            entry.name.as_ref().map(|name| name.as_str()),
            outline,
            query.filter(|_| !is_broken),
            effect,
        );
    }

    fn push(
        &mut self,
        name: Option<&str>,
        outline: RuleOutline,
        query: Option<QueryRule>,
        effect: Effect,
    ) {
        let effect = self.effects.get(&effect).cloned().unwrap_or_else(|| Arc::new(effect));
        self.effects.insert(Arc::clone(&effect));
        let line = self.line(outline.span);
        let label = name.map_or_else(|| format!("line {line}").into(), Arc::from);
        let (id, is_named, query) = (self.rules.next_key(), name.is_some(), query.map(Box::new));
        self.rules.push(Arc::new(TagRule { id, label, is_named, line, query, effect }));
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

fn directives(entry: &At<TagEntry>, report: &mut Report) -> Vec<Directive> {
    let mut written = Vec::new();
    let mut given = 0;
    for text in entry.directives.iter() {
        for item in directive::split_list(text) {
            given += 1;
            written.extend(
                report
                    .parse(Code::BadDirective, text, |_| Directive::parse(item))
                    .map(|it| text.with(it)),
            );
        }
    }
    for text in entry.custom_directives.iter() {
        given += 1;
        written.extend(
            report.parse(Code::BadDirective, text, Directive::custom).map(|it| text.with(it)),
        );
    }
    if given == 0 {
        report
            .missing(Code::NoDirective, entry.span, "this tag entry gives no directive")
            .help("add `directives = [\"noindex\"]`, or remove the entry");
    }
    let mut all = Directives::default();
    written.iter().for_each(|directive| all.add(directive.value.clone()));
    written.iter().for_each(|directive| check_in_company(directive, &all, report));
    written.into_iter().map(|directive| directive.value).collect()
}

/// Checks one directive against the rest of its entry.
fn check_in_company(directive: &At<Directive>, all: &Directives, report: &mut Report) {
    match directive.value {
        Directive::Flags(flags) if flags.intersects(all.contradicts() - Flags::ALL) => report
            .error(
                Code::Contradiction,
                directive.span,
                format!(
                    "`{}` contradicts this entry's other directives",
                    flags.words().collect::<String>()
                ),
            )
            .help("keep the one that you mean"),
        Directive::Flags(Flags::INDEXIFEMBEDDED) if !all.is_noindex() => report
            .warning(
                Code::IndexifembeddedAlone,
                directive.span,
                "`indexifembedded` does nothing without `noindex` in the same entry",
            )
            .help(
                "add `noindex` here, and take these paths out of any other noindex with `except`",
            ),
        Directive::UnavailableAfter(date) if date < jiff::Timestamp::now() => report
            .warning(
                Code::PastDate,
                directive.span,
                format!("{date} has passed, so these pages are out of search already"),
            )
            .help("write `noindex` if that is meant, or correct the date"),
        _ => {}
    }
}
