//! A site's `redirect` entries, and the lists that they name.

use std::sync::Arc;

use http::StatusCode;

use super::site::page;
use crate::config::code::Code;
use crate::config::diagnostic::Severity;
use crate::config::document::Document;
use crate::config::file::{RedirectEntry, SiteTable};
use crate::config::list;
use crate::config::report::Report;
use crate::config::source::{Cited, Source};
use crate::config::value::At;
use crate::pattern::glob::Glob;
use crate::pattern::mistake::Mistake;
use crate::pattern::path::{CleanPath, split_target};
use crate::pattern::query::Query;
use crate::pattern::template::{
    Conditions, Part, PathTemplate, UrlPattern, UrlTemplate, has_placeholder,
};
use crate::pattern::tree::GlobTree;
use crate::platform::redirects::Rule;
use crate::policy::Policy;
use crate::policy::hosting::redirect::{Redirect, Redirects};
use crate::policy::ids::SiteId;

/// One site's entries, as they are read.
struct Compiler<'a> {
    policy: &'a Policy,
    site: SiteId,
    has_origin: bool,
    document: &'a Document,
    all: Vec<Redirect>,
}

/// `except` has each entry's globs.
pub(super) fn compile(
    policy: &Policy,
    site: SiteId,
    table: &SiteTable,
    except: &[Vec<At<Glob>>],
    document: &Document,
    report: &mut Report,
) -> Redirects {
    let mut compiler =
        Compiler { policy, site, has_origin: table.origin.is_some(), document, all: Vec::new() };
    table
        .redirect
        .iter()
        .enumerate()
        .for_each(|(position, entry)| _ = compiler.add(position, entry, report));
    let except = except
        .iter()
        .zip(0..)
        .flat_map(|(globs, at)| globs.iter().map(move |it| (&it.value, false, at)));
    Redirects::new(compiler.all, GlobTree::new(except))
}

impl Compiler<'_> {
    fn add(
        &mut self,
        position: usize,
        entry: &At<RedirectEntry>,
        report: &mut Report,
    ) -> Option<()> {
        let status = entry.status.map_or(Some(StatusCode::MOVED_PERMANENTLY), |given| {
            let given = given.with(given.to_string());
            report.parse(Code::BadRedirect, &given, |text| self.status(text))
        })?;
        let only_if_missing = entry.only_if_missing.is_some_and(|it| it.value);
        if let Some(key) = entry.only_if_missing.filter(|_| only_if_missing && self.has_origin) {
            (report.error(
                Code::BadRedirect,
                key.span,
                "only a `root` can tell whether a file is missing",
            ))
            .help("remove `only_if_missing`, and narrow `from`");
        }
        match (&entry.from, &entry.to, &entry.file) {
            (Some(from_text), Some(to), None) => {
                let from = report.parse(Code::BadRedirect, from_text, PathTemplate::parse)?;
                let from = UrlPattern::new(from.ignoring_final_slash(), Conditions::default());
                let rule = report
                    .parse(Code::BadRedirect, to, |to| rule(from, to, status, only_if_missing))?;
                self.all.push(Redirect {
                    rule,
                    entry: position,
                    cited: Cited::new(&self.document.source, from_text.span),
                });
            }
            (None, None, Some(name)) => {
                let list = self.document.lists.get(name.as_str())?;
                self.add_list(list, position, status, only_if_missing, report);
            }
            _ => (report.missing(
                Code::MissingKey,
                entry.span,
                "a redirect entry needs `from` and `to`, or else `file`",
            ))
            .help("for example, `from = \"/blog/{rest...}\"` and `to = \"/news/{rest}\"`"),
        }
        Some(())
    }

    fn add_list(
        &mut self,
        list: &Arc<Source>,
        entry: usize,
        status: StatusCode,
        only_if_missing: bool,
        report: &mut Report,
    ) {
        for (span, row) in list::redirects(list) {
            let rule = row.and_then(|[from, to, own_status]| {
                let status = if own_status.is_empty() { status } else { self.status(&own_status)? };
                rule(self.listed_from(&from)?, &to, status, only_if_missing)
            });
            let cited = Cited::new(list, span);
            match rule {
                Ok(rule) => self.all.push(Redirect { rule, entry, cited }),
                Err(Mistake { problem, fix, .. }) => {
                    report.at(Severity::Error, Code::BadListLine, &cited, problem).help(fix)
                }
            }
        }
    }

    /// One page, as in a `paths_file`, or else a template.
    fn listed_from(&self, text: &str) -> Result<UrlPattern, Mistake> {
        if text.starts_with('/') && split_target(text).0.contains(['{', '*']) {
            return Ok(UrlPattern::new(
                PathTemplate::parse(text)?.ignoring_final_slash(),
                Conditions::default(),
            ));
        }
        let page = page(text)?;
        self.policy.site_of(&page, Some(self.site))?;
        let (path, query) = split_target(&page.target);
        if has_placeholder(path) {
            PathTemplate::parse(path)?;
        }
        let path =
            PathTemplate::new([Part::Text(CleanPath::new(path).encoded())]).ignoring_final_slash();
        let query = Query::new(query);
        let needed = query
            .parameters()
            .iter()
            .map(|(name, value)| (name.to_string().into(), value.to_string().into()));
        Ok(UrlPattern::new(path, Conditions { needed: needed.collect(), ..Conditions::default() }))
    }

    fn status(&self, text: &str) -> Result<StatusCode, Mistake> {
        // A spreadsheet may save a whole number with a decimal place.
        let status = text.strip_suffix(".0").unwrap_or(text).parse::<StatusCode>().ok();
        match status.map(|status| (status, status.as_u16())) {
            Some((status, 301..=303 | 307 | 308)) => Ok(status),
            Some((status, 200 | 404 | 410)) if !self.has_origin => Ok(status),
            Some((_, 200 | 404 | 410)) => Err(Mistake::new(
                format!("only a `root` can serve another page with a {text}"),
                "redirect with a 301, or use a `gone` entry for a 410",
            )),
            _ => Err(Mistake::new(
                format!("`{text}` is no status for a redirect"),
                "write 301, 302, 303, 307 or 308; in a `root`, 200, 404 or 410 serves the page in place",
            )),
        }
    }
}

fn rule(
    from: UrlPattern,
    text: &str,
    status: StatusCode,
    only_if_missing: bool,
) -> Result<Rule, Mistake> {
    if text.contains(":splat") {
        return Err(Mistake::new(
            format!("`{text}` has a platform's `:splat`"),
            "name it `{rest...}` in `from`, and `{rest}` here",
        ));
    }
    let to = UrlTemplate::parse(text, &from.path)?;
    if !status.is_redirection() && !to.is_path() {
        let problem =
            format!("a {} serves a page of this site, and `{text}` is a URL", status.as_u16());
        return Err(Mistake::new(problem, "write its path"));
    }
    Ok(Rule { from, to, status, only_if_missing, spared: None })
}
