//! Turns a site's robots.txt and `_headers` files into a policy that loads and means the same.
//!
//! The readers write what a policy can say and note the rest. The draft then goes through the checks
//! of `crawlgate check`, and gets an accepting key wherever they ask for one.

mod headers;
mod notes;
mod patterns;
mod robots;
mod route;
mod sites;
pub(crate) mod starter;
pub(crate) mod write;

use std::path::Path;

use self::notes::Notes;
pub(crate) use self::notes::{Kind, Note};
use self::robots::RobotsDraft;
use self::sites::Sites;
use self::write::{Owner, Text};
use crate::config::code::Code;
use crate::config::report::{MOST_OF_A_KIND, Report};
use crate::config::source::Source;
use crate::platform::{self, Platform};
use crate::policy::checked::Checked;
use crate::policy::diff;
use crate::robots::parse::{self, Key};

/// Why a file gives nothing to import.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unusable {
    #[error("it is an HTML page, such as a server sends for a file that it does not have")]
    Html,
    #[error("it is not text; unpack it, or save it as UTF-8")]
    Binary,
    #[error("it is neither a robots.txt nor a `_headers` file")]
    Unknown,
    #[error("a site has one robots.txt, and this is the second; import each site by itself")]
    SecondRobots,
    #[error(
        "with one group for each crawler, its rules are far over the 500 KiB that crawlers read"
    )]
    TooLarge,
    #[error("it is a `_redirects` file, which a policy cannot express")]
    Redirects,
}

/// The files mean one thing on Netlify and another on Cloudflare.
#[derive(Debug, thiserror::Error)]
#[error(
    "the two hosts differ at {url}, where the {what} is `{netlify}` on Netlify and `{cloudflare}` on Cloudflare; say which is meant with `--platform netlify` or `--platform cloudflare`"
)]
pub(crate) struct Ambiguous {
    url: String,
    what: &'static str,
    netlify: String,
    cloudflare: String,
}

/// The files read so far.
#[derive(Debug, Default)]
pub(crate) struct Draft {
    robots: Option<RobotsDraft>,
    header_files: Vec<Source>,
    notes: Notes,
}

#[derive(Debug)]
pub(crate) struct Imported {
    pub(crate) policy: String,
    /// All that was left out or rewritten, by file and line.
    pub(crate) notes: Vec<Note>,
    /// What `check --policy-only` says of `policy`.
    pub(crate) report: Report,
}

impl Draft {
    /// Reads a file of either kind. Its text says which, or else its name does.
    pub(crate) fn add_file(&mut self, path: &Path, bytes: &[u8]) -> Result<(), Unusable> {
        let name = path.display().to_string();
        let source = Source::new(&name, encoding_rs::UTF_8.decode(bytes).0);
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let has = |is_key: fn(Key) -> bool| {
            parse::records(source.text.as_bytes()).any(|record| is_key(record.key))
        };
        let looks_like_headers =
            || source.entries().any(|(_, it)| it.starts_with('/') || platform::headers::is_url(it));
        let is_redirect =
            |line: &str| line.contains(" /") || line.contains("\t/") || line.contains(" http");
        if has(|key| key == Key::UserAgent) || file_name.contains("robots") {
            self.add_robots(&name, bytes)
        } else if is_html(source.text.as_bytes()) {
            Err(Unusable::Html)
        } else if source.text.contains('\0') {
            Err(Unusable::Binary)
        } else if file_name.contains("redirects")
            || !file_name.contains("headers")
                && source.entries().next().is_some_and(|it| is_redirect(it.1))
        {
            Err(Unusable::Redirects)
        } else if file_name.contains("headers") || looks_like_headers() {
            self.header_files.push(source);
            Ok(())
        } else if has(|key| key != Key::Other) || source.entries().next().is_none() {
            self.add_robots(&name, bytes)
        } else {
            Err(Unusable::Unknown)
        }
    }

    pub(crate) fn add_robots(&mut self, name: &str, bytes: &[u8]) -> Result<(), Unusable> {
        if self.robots.is_some() {
            return Err(Unusable::SecondRobots);
        }
        self.notes.start_file(name);
        let decoded = encoding_rs::UTF_8.decode(bytes);
        let is_utf_16 = decoded.1 != encoding_rs::UTF_8;
        // Google takes patterns byte by byte, so only UTF-16 is decoded.
        let bytes = if is_utf_16 { decoded.0.as_bytes() } else { bytes };
        if !parse::records(bytes).any(|record| record.key == Key::UserAgent) {
            if is_html(bytes) {
                return Err(Unusable::Html);
            } else if bytes.contains(&0) {
                return Err(Unusable::Binary);
            }
        }
        if is_utf_16 {
            self.notes.mistake(
                1,
                "the file is UTF-16, in which crawlers find no rule; a policy serves its rules as UTF-8, so they take effect",
            );
        }
        self.robots = Some(RobotsDraft::read(bytes, &mut self.notes)?);
        Ok(())
    }

    /// The lines read so far that do not do what they seem to.
    pub(crate) fn mistakes(self) -> impl Iterator<Item = Note> {
        self.notes.into_sorted().into_iter().filter(|note| note.kind == Kind::Mistake)
    }

    /// Writes the policy. `content` is each site's `origin` or `root` line, and `hints` ends the
    /// main site's table.
    pub(crate) fn finish(
        mut self,
        platform: Option<Platform>,
        content: &str,
        hints: &str,
    ) -> Result<Imported, Ambiguous> {
        let platform = platform.map_or_else(|| self.common_reading(), Ok)?;
        let mut sites = sites(&self.header_files, platform, &mut self.notes);
        loop {
            let text = write::policy(self.robots.as_ref(), &sites, content, hints);
            let (_, report) = Checked::parse(&text.text);
            if !self.accept_errors(&report, &text, &mut sites) {
                return Ok(Imported { policy: text.text, notes: self.notes.into_sorted(), report });
            }
        }
    }

    /// A host to read the files as, where it is plain which one they are for or makes no difference.
    fn common_reading(&self) -> Result<Platform, Ambiguous> {
        if self.header_files.iter().any(|file| platform::headers::is_cloudflares(&file.text)) {
            return Ok(Platform::Cloudflare);
        }
        let read = |platform| {
            let sites = sites(&self.header_files, platform, &mut Notes::default());
            let text = write::policy(None, &sites, "", "").text;
            Checked::parse(&text).0
        };
        let both = read(Platform::Netlify).zip(read(Platform::Cloudflare));
        let differences =
            both.into_iter().flat_map(|(one, other)| diff::compare(&one, &other, &[]));
        let mut ambiguities =
            differences.filter_map(|diff::Difference { url, changes, .. }| {
                let diff::Change { what, old, new, .. } =
                    changes.into_iter().find(|it| it.crawlers.is_empty())?;
                Some(Ambiguous { url, what, netlify: old, cloudflare: new })
            });
        ambiguities.next().map_or(Ok(Platform::Cloudflare), Err)
    }

    /// Keeps the present meaning wherever the checks refuse it. Returns whether anything changed.
    fn accept_errors(&mut self, report: &Report, text: &Text, sites: &mut Sites) -> bool {
        let groups = self.robots.as_mut().map_or(&mut [][..], |robots| &mut robots.groups);
        let mut changes = 0;
        let mut stated = 0;
        for diagnostic in report.diagnostics() {
            let owner = diagnostic.place.as_ref().and_then(|place| text.owner(place.line));
            let is_changed = match (diagnostic.code, owner) {
                (Code::InheritNeeded, Some(Owner::Group(at))) => {
                    stated += 1;
                    !std::mem::replace(&mut groups[at].stands_alone, true)
                }
                (code, Some(Owner::Tag(at))) => sites.tags[at].accept(code, &mut self.notes),
                _ => false,
            };
            changes += usize::from(is_changed);
        }
        // A report names only so many at a time, and `inherit = false` is true of every group.
        if stated >= MOST_OF_A_KIND {
            let named = groups.iter_mut().filter(|group| group.crawlers != ["*"]);
            named.for_each(|group| group.stands_alone = true);
        }
        changes > 0
    }
}

fn sites(header_files: &[Source], platform: Platform, notes: &mut Notes) -> Sites {
    let blocks = header_files.iter().flat_map(|file| {
        notes.start_file(&file.name);
        headers::read(&file.text, platform, notes)
    });
    Sites::new(&blocks.collect::<Vec<_>>(), notes)
}

/// Whether a file starts as markup does. No robots.txt or `_headers` line starts with `<`.
pub(crate) fn is_html(bytes: &[u8]) -> bool {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start().starts_with(b"<")
}
