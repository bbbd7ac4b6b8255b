//! A site's `root`, with the rules in its `_redirects` and `_headers`.
//!
//! These files change with each deploy, so nothing in them refuses a policy. A line that is bad,
//! loops or breaks `must_index` is reported and skipped.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::lookup::Entry;
use super::platform_headers::PlatformHeaders;
use super::redirect::{Redirect, Redirects};
use crate::config::code::Code;
use crate::config::diagnostic::Severity;
use crate::config::files::{Files, Version, version};
use crate::config::report::Report;
use crate::config::settings::RootSettings;
use crate::config::source::{Cited, ReadError, Source, read_limited};
use crate::pattern::mistake::Mistake;
use crate::pattern::path::fold_case;
use crate::pattern::query::Query;
use crate::pattern::template::{TemplateIndex, UrlPattern};
use crate::pattern::tree::GlobTree;
use crate::platform::redirects::Line;
use crate::platform::{self, Fault, Platform, headers};
use crate::policy::ids::SiteId;
use crate::policy::{Policy, lint};

pub(crate) const FILE_NAMES: [&str; 2] = ["_redirects", "_headers"];
/// Either host takes far less.
pub(crate) const LARGEST_FILE_MIB: u64 = 16;

#[derive(Debug)]
pub(crate) struct SiteFolder {
    pub(crate) root: RootSettings,
    pub(crate) redirects: Redirects,
    pub(crate) headers: PlatformHeaders,
    /// The paths that the host would have shown only to some. crawlgate shows them to nobody.
    guards: Vec<(UrlPattern, Cited)>,
    guard_index: TemplateIndex,
    /// The text of each file, as it was last read without an error.
    texts: [Option<Arc<Source>>; 2],
    versions: [Option<Version>; 2],
    /// How many lines are skipped, and files unreadable.
    pub(crate) faults: usize,
}

impl SiteFolder {
    /// `None` if the folder is not there, as on a laptop or in the middle of a deploy, and has never been.
    pub(crate) fn load(
        policy: &Policy,
        site: SiteId,
        root: &RootSettings,
        before: Option<&Self>,
        files: &Files,
        report: &mut Report,
    ) -> Option<Self> {
        let is_there = files.touch(&root.path, || root.path.is_dir());
        if !is_there && before.is_none() {
            return None;
        }
        let errors = report.errors();
        let mut folder = Self {
            root: root.clone(),
            redirects: Redirects::default(),
            headers: PlatformHeaders::default(),
            guards: Vec::new(),
            guard_index: TemplateIndex::default(),
            texts: [None, None],
            versions: [None, None],
            faults: 0,
        };
        for (at, name) in FILE_NAMES.iter().enumerate().filter(|_| root.reads_files) {
            let (path, last) = (root.path.join(name), before.and_then(|it| it.texts[at].clone()));
            folder.versions[at] = files.touch(&path, || version(&path));
            folder.texts[at] = match files.when_settled(&path, || read(&path)) {
                Ok(text) => Some(Arc::new(text)),
                Err(ReadError::Io(error)) if error.kind() == ErrorKind::NotFound => {
                    last.filter(|_| !is_there)
                }
                Err(error) => {
                    let problem = format!("cannot read {}: {error}", path.display());
                    (report.add(Severity::Error, Code::BadPlatformFile, None, &problem))
                        .help("until it can be read, its last good rules stay in force");
                    last
                }
            };
        }
        folder.compile(root.platform, report);
        // Skipping one line can bring another into play.
        loop {
            let faulty = lint::hosting::check_folder(policy, site, &folder, report);
            if faulty.is_empty() {
                break;
            }
            folder.headers.skip(&faulty);
            let faulty: foldhash::HashSet<_> = faulty.into_iter().collect();
            let kept =
                folder.redirects.all.drain(..).filter(|it| !faulty.contains(&it.cited)).collect();
            folder.redirects = Redirects::new(kept, GlobTree::new([]));
        }
        folder.faults = report.errors() - errors;
        Some(folder)
    }

    /// Whether either file has changed since it was read.
    pub(crate) fn is_stale(&self) -> bool {
        let path = &self.root.path;
        self.root.reads_files
            && FILE_NAMES.map(|name| version(&path.join(name))) != self.versions
            && path.is_dir()
    }

    /// The name of a file that has rules which go unused, as the site states no `platform`.
    pub(crate) fn unapplied_file(&self) -> Option<&'static str> {
        let present = FILE_NAMES.into_iter().zip(&self.texts).find(|(_, text)| text.is_some());
        present.map(|(name, _)| name).filter(|_| self.root.platform.is_none())
    }

    /// For the commands, which need to know only what is there.
    pub(crate) fn find(&self, name: &[u8]) -> Result<Entry<()>, Infallible> {
        Ok(match self.root.path.join(&*String::from_utf8_lossy(name)).metadata() {
            Ok(found) if found.is_file() => Entry::File(()),
            Ok(found) if found.is_dir() => Entry::Folder,
            _ => Entry::Missing,
        })
    }

    /// The line that guards a path, if one does.
    pub(in crate::policy) fn guard(&self, path: &[u8]) -> Option<&Cited> {
        let path = fold_case(path);
        let mut guards = self
            .guard_index
            .candidates(&path, &Query::new(None))
            .into_iter()
            .map(|at| &self.guards[at]);
        guards.find(|(route, _)| route.path.captures(&path).is_some()).map(|(_, cited)| cited)
    }

    /// What its guards and header blocks apply to.
    #[cfg(feature = "cli")]
    pub(in crate::policy) fn routes(&self) -> impl Iterator<Item = &UrlPattern> {
        self.guards.iter().map(|(route, _)| route).chain(self.headers.routes())
    }

    pub(in crate::policy) fn has_guards(&self) -> bool {
        !self.guards.is_empty()
    }

    /// With no `platform`, only the guards count.
    fn compile(&mut self, platform: Option<Platform>, report: &mut Report) {
        let [redirects, headers] = self.texts.clone();
        if let Some(source) = &redirects {
            let (mut all, mut faults) = (Vec::new(), Vec::new());
            for (line, text) in platform::lines(&source.text) {
                let cited = Cited::line(source, line);
                if let Some(route) = Line::guarded(text) {
                    self.add_guard(route, cited, report);
                } else if let Some(platform) = platform {
                    let split = Line::split(text);
                    if platform == Platform::Netlify
                        && split.as_ref().is_ok_and(Line::has_literal_star)
                    {
                        let problem = "Netlify reads a `*` as text unless it ends a segment";
                        (report.at(Severity::Warning, Code::MatchesNothing, &cited, problem))
                            .help("list the paths, or write a `redirect` entry such as `from = \"/{name...}.txt\"`");
                    }
                    match split.and_then(|it| it.rule(platform)) {
                        Ok(rule) => all.push(Redirect { rule, entry: 0, cited }),
                        Err(mistake) => faults.push(Fault { line, mistake }),
                    }
                }
            }
            self.redirects = Redirects::new(all, GlobTree::new([]));
            report_faults(source, faults, report);
        }
        if let Some(source) = &headers {
            for (line, route) in headers::guards(&source.text) {
                self.add_guard(route, Cited::line(source, line), report);
            }
            let mut faults = Vec::new();
            self.headers = platform
                .map(|it| PlatformHeaders::parse(source, it, &mut faults))
                .unwrap_or_default();
            report_faults(source, faults, report);
        }
        self.guard_index =
            TemplateIndex::new(self.guards.iter().map(|(route, _)| (&route.path, &[][..])));
    }

    /// The line is not quoted, as it may hold a password.
    fn add_guard(&mut self, route: UrlPattern, cited: Cited, report: &mut Report) {
        let problem = format!("{cited} guards a path, and crawlgate cannot ask who a visitor is");
        (report.add(Severity::Error, Code::GuardedPath, None, &problem))
            .example(&route.sample("example", "example").target, "answers 403 to everyone")
            .help("move those files out of the folder, or remove the line to open them");
        self.guards.push((route, cited));
    }
}

fn report_faults(source: &Arc<Source>, faults: Vec<Fault>, report: &mut Report) {
    for Fault { line, mistake: Mistake { problem, fix, .. } } in faults {
        report
            .at(Severity::Error, Code::BadPlatformFile, &Cited::line(source, line), problem)
            .help(fix);
    }
}

/// A stray byte must not cost the whole file, least of all its guards.
pub(crate) fn read(path: &Path) -> Result<Source, ReadError> {
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a file").into());
    }
    let bytes = read_limited(path, LARGEST_FILE_MIB)?;
    Ok(Source::new(path.display().to_string(), encoding_rs::UTF_8.decode(&bytes).0))
}
