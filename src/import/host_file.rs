//! A `_redirects`, `_headers` or netlify.toml, and what it shows of the host that it is for.

use super::Unusable;
use super::notes::Notes;
use crate::config::source::Source;
use crate::platform::netlify_toml::NetlifyToml;
use crate::platform::redirects::Line;
use crate::platform::{self, Platform, headers};

/// The line is never quoted, as it may hold a password.
const GUARDS: &str = "this line guards a path, and no entry can ask who a visitor is";

#[derive(Debug)]
pub(super) struct HostFile {
    pub(super) source: Source,
    pub(super) format: Format,
}

#[derive(Debug)]
pub(super) enum Format {
    Redirects,
    Headers,
    NetlifyToml(NetlifyToml),
}

impl HostFile {
    pub(super) fn netlify_toml(source: Source) -> Result<Self, Unusable> {
        // The error's own text would quote the line.
        let tables = toml::from_str(&source.text).map_err(|error| Unusable::NetlifyToml {
            line: source.line(error.span().unwrap_or_default().start),
            problem: crate::config::diagnostic::shorten(error.message()),
        })?;
        Ok(Self { source, format: Format::NetlifyToml(tables) })
    }

    /// Its redirect lines, each after its number.
    pub(super) fn redirects(&self, notes: &mut Notes) -> Vec<(usize, Line<'_>)> {
        let split = |(number, text)| {
            if Line::guarded(text).is_some() {
                notes.loss(number, GUARDS);
                return None;
            }
            let line = Line::split(text).map_err(|it| notes.remark(number, it.to_string()));
            Some((number, line.ok()?))
        };
        match &self.format {
            Format::Redirects => platform::lines(&self.source.text).filter_map(split).collect(),
            Format::Headers => Vec::new(),
            Format::NetlifyToml(tables) => tables.redirects(&self.source),
        }
    }

    /// Its header blocks, without their guards.
    pub(super) fn headers(&self, platform: Platform, notes: &mut Notes) -> Vec<headers::Block<'_>> {
        let (text, mut faults) = (&self.source.text, Vec::new());
        let mut blocks = match &self.format {
            Format::Redirects => Vec::new(),
            Format::Headers => {
                // This also finds those that are misspelt, or in no block.
                headers::guards(text).iter().for_each(|(line, _)| notes.loss(*line, GUARDS));
                headers::parse(text, platform, &mut faults)
            }
            Format::NetlifyToml(tables) => tables.headers(&self.source),
        };
        faults.iter().for_each(|fault| notes.remark(fault.line, fault.mistake.to_string()));
        for block in &mut blocks {
            let guards = block.fields.extract_if(.., |field| field.is_guard());
            guards.for_each(|guard| notes.loss(guard.line, GUARDS));
        }
        blocks
    }

    /// Its first line that only one host reads.
    fn sign(&self) -> Option<(Platform, usize)> {
        let text = &self.source.text;
        match self.format {
            Format::Redirects => {
                // Neither host reads a line with only one word.
                let is_sign = |it: Line<'_>| it.is_netlifys() && (it.to, it.status) != (None, None);
                let found = platform::lines(text).find(|it| Line::split(it.1).is_ok_and(is_sign));
                Some((Platform::Netlify, found?.0))
            }
            Format::Headers => Some((Platform::Cloudflare, headers::cloudflares_line(text)?)),
            Format::NetlifyToml(_) => Some((Platform::Netlify, 1)),
        }
    }
}

/// The host that alone reads one of these files' lines, with that line as `FILE:LINE`. `None` also
/// where each host has such a line.
pub(super) fn evident_host(files: &[HostFile]) -> Option<(Platform, String)> {
    let mut signs = files.iter().filter_map(|file| Some((file, file.sign()?)));
    let (file, (platform, line)) = signs.next()?;
    signs
        .all(|(_, (other, _))| other == platform)
        .then(|| (platform, format!("{}:{line}", file.source.name)))
}
