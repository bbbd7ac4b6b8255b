//! The X-Robots-Tag lines of a Netlify or Cloudflare `_headers` file.

use super::notes::{Line, Notes};
use super::route::Route;
use crate::pattern::mistake::{Mistake, nearest};
use crate::platform::{Fault, Platform, headers};
use crate::robots::crawlers;
use crate::tags::directive::{self, Directive, Flags};
use crate::tags::set::Directives;
use crate::tags::{X_ROBOTS_TAG, header};

/// A path with what its lines say of X-Robots-Tag.
#[derive(Debug)]
pub(super) struct Block {
    pub(super) line: Line,
    pub(super) route: Route,
    /// Cloudflare's `! X-Robots-Tag`, which takes back what earlier blocks gave.
    pub(super) detaches: bool,
    /// On Netlify the last block that matches gives the whole header.
    pub(super) replaces: bool,
    pub(super) given: Vec<TagDraft>,
}

/// What one audience is told, as a tag entry's keys.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct TagDraft {
    pub(super) crawler: Option<String>,
    pub(super) directives: Vec<String>,
    pub(super) custom: Vec<String>,
}

/// The blocks that have an X-Robots-Tag line.
pub(super) fn read(text: &str, platform: Platform, notes: &mut Notes) -> Vec<Block> {
    let (mut blocks, mut faults) = (Vec::new(), Vec::new());
    let mut other_headers = foldhash::HashSet::default();
    for found in headers::parse(text, platform, &mut faults) {
        let (tags, others): (Vec<_>, Vec<_>) =
            found.fields.iter().partition(|field| X_ROBOTS_TAG == field.name);
        for field in others.iter().filter(|it| other_headers.insert(it.name.to_ascii_lowercase())) {
            let name = field.name;
            notes.remark(field.line, match nearest(name, ["X-Robots-Tag"].into_iter()) {
                Some(meant) => format!("`{name}` is left out, as no crawler reads it; `{meant}` was probably meant"),
                None => format!("`{name}` is left out, here and below: only X-Robots-Tag is imported, so keep it at the origin"),
            });
        }
        let block = (!tags.is_empty()).then(|| Block::new(found.line, found.route, notes));
        let Some(mut block) = block.flatten() else { continue };
        block.replaces = platform == Platform::Netlify;
        for field in tags {
            match field.value {
                None => block.detaches = true,
                Some(value) => block.add(field.line, value, notes),
            }
        }
        block.given.iter_mut().for_each(|given| given.drop_contradicted(&block.line, notes));
        blocks.push(block);
    }
    faults.iter().for_each(|Fault { line, mistake }| notes.remark(*line, mistake.to_string()));
    blocks
}

impl Block {
    fn new(number: usize, text: &str, notes: &mut Notes) -> Option<Self> {
        let route = Route::parse(text)
            .map_err(|mistake| {
                // Only an HTTPS URL or a path with no query can match anything on its host.
                let is_live = text.starts_with("https://") || text.starts_with('/');
                let note =
                    if is_live && !text.contains(['?', '#']) { Notes::loss } else { Notes::remark };
                note(notes, number, format!("`{text}` is left out: {mistake}"));
            })
            .ok()?;
        if let Some(host) =
            route.host.as_ref().filter(|it| it.starts_with('*') && !text.contains(*it))
        {
            notes.remark(
                number,
                format!("the host is written `{host}`, which matches at any depth"),
            );
        }
        Some(Self {
            line: notes.line(number),
            route,
            detaches: false,
            replaces: false,
            given: Vec::new(),
        })
    }

    fn add(&mut self, number: usize, value: &str, notes: &mut Notes) {
        let value = value.split_whitespace().collect::<Vec<_>>().join(" ");
        for (crawler, text) in header::items(&value) {
            if let Err(mistake) = self.add_directive(number, crawler, text, notes) {
                notes.remark(number, format!("`{text}` is left out: {mistake}"));
            }
        }
    }

    fn add_directive(
        &mut self,
        number: usize,
        crawler: Option<&str>,
        text: &str,
        notes: &mut Notes,
    ) -> Result<(), Mistake> {
        if let Some(name) =
            crawler.filter(|name| !crawlers::expand(name).is_ok_and(|it| it == [*name]))
        {
            return Err(Mistake::new(
                format!("`{name}` is not a crawler's name"),
                "write the name alone",
            ));
        }
        let parsed = Directive::parse(text);
        if let Err(mistake) = &parsed {
            Directive::custom(text).map_err(|_| mistake.clone())?;
            if !directive::is_foreign(text) {
                notes.remark(number, format!("`{text}` is kept in `custom_directives`: {mistake}"));
            }
        }
        let crawler = crawler.map(str::to_ascii_lowercase);
        let given = match self.given.iter().position(|given| given.crawler == crawler) {
            Some(at) => &mut self.given[at],
            None => self.given.push_mut(TagDraft { crawler, ..TagDraft::default() }),
        };
        match parsed {
            Ok(Directive::UnavailableAfter(_)) => given.directives.push(text.to_owned()),
            Ok(_) => given.directives.push(text.to_ascii_lowercase()),
            Err(_) => given.custom.push(text.to_owned()),
        }
        Ok(())
    }
}

impl TagDraft {
    pub(super) fn is_empty(&self) -> bool {
        self.directives.is_empty() && self.custom.is_empty()
    }

    /// Takes out the directives among `flags`, and returns them.
    pub(super) fn remove(&mut self, flags: Flags) -> Vec<String> {
        self.directives.extract_if(.., |text| flags.words().any(|word| word == text)).collect()
    }

    fn drop_contradicted(&mut self, line: &Line, notes: &mut Notes) {
        super::robots::keep_first(&mut self.directives);
        let mut all = Directives::default();
        self.directives.iter().flat_map(|text| Directive::parse(text)).for_each(|it| all.add(it));
        for word in self.remove(all.contradicts()) {
            notes.remark_at(line, format!(
                "`{word}` is left out: this block contradicts it, and the stricter directive wins"
            ));
        }
    }
}
