//! Collects every problem with a policy, so that they are all shown at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use annotate_snippets::Renderer;

use super::code::Code;
use super::diagnostic::{Diagnostic, Place, Severity};
use super::source::{Cited, Source, Span};
use super::value::Text;
use crate::pattern::mistake::Mistake;

/// A list with a million bad lines has one problem, and nobody reads past this many of its lines.
pub(crate) const MOST_OF_A_KIND: usize = 100;

#[derive(Debug, Default)]
pub(crate) struct Report {
    policy: Arc<Source>,
    diagnostics: Vec<Diagnostic>,
    counts: BTreeMap<Code, usize>,
    errors: usize,
    warnings: usize,
    /// The tables from which a value had to be thrown away to read the rest.
    damaged: BTreeSet<Span>,
    muted: Vec<Code>,
}

/// Adds detail to a diagnostic that was just reported.
pub(crate) struct Detail<'a> {
    policy: &'a Source,
    /// `None` if it is not kept.
    diagnostic: Option<&'a mut Diagnostic>,
}

impl Report {
    pub(crate) fn new(policy: Arc<Source>) -> Self {
        Self { policy, ..Self::default() }
    }

    pub(crate) fn error(&mut self, code: Code, span: Span, message: impl AsRef<str>) -> Detail<'_> {
        let policy = Arc::clone(&self.policy);
        self.add(Severity::Error, code, Some((&policy, span)), message.as_ref())
    }

    pub(crate) fn warning(
        &mut self,
        code: Code,
        span: Span,
        message: impl AsRef<str>,
    ) -> Detail<'_> {
        let policy = Arc::clone(&self.policy);
        self.add(Severity::Warning, code, Some((&policy, span)), message.as_ref())
    }

    pub(crate) fn at(
        &mut self,
        severity: Severity,
        code: Code,
        cited: &Cited,
        message: impl AsRef<str>,
    ) -> Detail<'_> {
        self.add(severity, code, Some((&cited.source, cited.span)), message.as_ref())
    }

    /// An error about a key that was left out, unless it may be there and unreadable.
    pub(crate) fn missing(
        &mut self,
        code: Code,
        span: Span,
        message: impl AsRef<str>,
    ) -> Detail<'_> {
        if !self.damaged.is_empty() {
            return Detail { policy: &self.policy, diagnostic: None };
        }
        self.error(code, span, message)
    }

    /// Records that what is at `span` no longer says all that its author wrote.
    pub(super) fn note_damage(&mut self, span: Span) {
        self.damaged.insert(span);
    }

    /// Whether an entry has lost a key, so that a lint could blame it for what it does not say.
    pub(crate) fn is_damaged(&self, entry: Span) -> bool {
        self.damaged.contains(&entry)
    }

    /// What `parse` makes of a value, or `None` with its mistake reported.
    pub(crate) fn parse<'a, T>(
        &mut self,
        code: Code,
        text: &'a Text,
        parse: impl FnOnce(&'a str) -> Result<T, Mistake>,
    ) -> Option<T> {
        parse(text)
            .map_err(|mistake| self.error(code, text.span, mistake.problem).help(mistake.fix))
            .ok()
    }

    /// Reports a problem in any file, or in none. The same one met again, as a shared entry's is
    /// for every site, is reported once.
    pub(crate) fn add(
        &mut self,
        severity: Severity,
        code: Code,
        at: Option<(&Source, Span)>,
        message: &str,
    ) -> Detail<'_> {
        let count = self.counts.entry(code).or_default();
        let new = (*count < MOST_OF_A_KIND).then(|| {
            Diagnostic::new(
                severity,
                code,
                at.map(|(source, span)| Place::new(source, span)),
                message,
            )
        });
        let is_repeat = |new: &Diagnostic| {
            self.diagnostics.iter().any(|old| old.place == new.place && old.message == new.message)
        };
        if new.as_ref().is_some_and(is_repeat) || self.muted.contains(&code) {
            return Detail { policy: &self.policy, diagnostic: None };
        }
        *count += 1;
        match severity {
            Severity::Error => self.errors += 1,
            Severity::Warning => self.warnings += 1,
        }
        Detail { policy: &self.policy, diagnostic: new.map(|new| self.diagnostics.push_mut(new)) }
    }

    /// Runs checks again that have run before. The kinds that were too many to keep are left out,
    /// as their repeats could not be told from news.
    pub(crate) fn only_new(&mut self, checks: impl FnOnce(&mut Self)) {
        self.muted = self
            .counts
            .iter()
            .filter(|(_, count)| **count >= MOST_OF_A_KIND)
            .map(|(code, _)| *code)
            .collect();
        checks(self);
        self.muted.clear();
    }

    pub(crate) fn errors(&self) -> usize {
        self.errors
    }

    pub(crate) fn warnings(&self) -> usize {
        self.warnings
    }

    /// The policy's problems from top to bottom, then each list's.
    pub(crate) fn diagnostics(&self) -> Vec<&Diagnostic> {
        let mut sorted: Vec<_> = self.diagnostics.iter().collect();
        sorted.sort_by_key(|it| {
            it.place.as_ref().map(|at| (at.file != self.policy.name, &at.file, at.line, at.column))
        });
        sorted
    }

    /// Every diagnostic, each followed by a blank line.
    pub(crate) fn render(&self, renderer: &Renderer) -> String {
        let shown =
            self.diagnostics().into_iter().map(|diagnostic| diagnostic.render(renderer) + "\n\n");
        let crowded = self.counts.iter().filter(|&(_, &count)| count > MOST_OF_A_KIND);
        let rest = crowded.map(|(code, count)| {
            format!("and {} more of kind `{code}`\n\n", count - MOST_OF_A_KIND)
        });
        shown.chain(rest).collect()
    }
}

impl Detail<'_> {
    /// Points at a second place in the policy.
    pub(crate) fn related(mut self, span: Span, label: impl AsRef<str>) -> Self {
        if let Some(diagnostic) = &mut self.diagnostic {
            diagnostic.add_related(Place::new(self.policy, span), label.as_ref());
        }
        self
    }

    /// The same in any file.
    pub(crate) fn related_at(mut self, cited: &Cited, label: impl AsRef<str>) -> Self {
        if let Some(diagnostic) = &mut self.diagnostic {
            diagnostic.add_related(Place::new(&cited.source, cited.span), label.as_ref());
        }
        self
    }

    /// Gives a URL that shows the fault; `consequence` goes on the sentence that it starts.
    pub(crate) fn example(mut self, url: &str, consequence: impl AsRef<str>) -> Self {
        if let Some(diagnostic) = &mut self.diagnostic {
            diagnostic.set_example(url, consequence.as_ref());
        }
        self
    }

    /// Ends the diagnostic with its fix.
    pub(crate) fn help(self, fix: impl AsRef<str>) {
        if let Some(diagnostic) = self.diagnostic {
            diagnostic.set_help(fix.as_ref());
        }
    }
}
