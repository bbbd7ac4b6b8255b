//! A host's header blocks, with their X-Robots-Tag lines read into directives.

use super::fields::Field;
use super::notes::{Line, Notes};
use super::route::Route;
use crate::message::fields;
use crate::pattern::mistake::{Mistake, nearest};
use crate::platform::{Platform, headers};
use crate::robots::crawlers;
use crate::tags::directive::{self, Directive, Flags};
use crate::tags::set::Directives;
use crate::tags::{X_ROBOTS_TAG, header};

/// A path with what its lines say.
#[derive(Debug)]
pub(super) struct Block {
    pub(super) line: Line,
    pub(super) route: Route,
    /// Cloudflare's `! X-Robots-Tag`, which takes back what earlier blocks gave.
    pub(super) detaches: bool,
    /// On Netlify the last block that matches gives the whole header.
    pub(super) replaces: bool,
    pub(super) given: Vec<TagDraft>,
    /// The headers other than X-Robots-Tag.
    pub(super) fields: Vec<Field>,
}

/// What one audience is told, as a tag entry's keys.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct TagDraft {
    pub(super) crawler: Option<String>,
    pub(super) directives: Vec<String>,
    pub(super) custom: Vec<String>,
}

pub(super) fn read(
    found: &[headers::Block<'_>],
    platform: Platform,
    notes: &mut Notes,
) -> Vec<Block> {
    let mut blocks = Vec::new();
    for found in found.iter().filter(|it| !it.fields.is_empty()) {
        let Some(mut block) = Block::new(found.line, found.route, platform, notes) else {
            continue;
        };
        for field @ &headers::Field { line, name, value } in &found.fields {
            if platform == Platform::Cloudflare && value.is_some_and(|it| block.route.fills(it)) {
                notes.loss(line, format!("an entry cannot put part of the URL into `{name}`; in a `root`, `platform` applies a `_headers` as it is"));
            } else if X_ROBOTS_TAG != name {
                block.add_field(field, notes).unwrap_or_else(|mistake| {
                    notes.remark(line, format!("this line is left out: {mistake}"));
                });
            } else if let Some(value) = value {
                block.add(line, value, notes);
            } else {
                block.detaches = true;
            }
        }
        block.given.iter_mut().for_each(|given| given.drop_contradicted(&block.line, notes));
        blocks.push(block);
    }
    blocks
}

impl Block {
    fn new(number: usize, text: &str, platform: Platform, notes: &mut Notes) -> Option<Self> {
        let route = Route::parse(text, platform)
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
            replaces: platform == Platform::Netlify,
            given: Vec::new(),
            fields: Vec::new(),
        })
    }

    /// Whether it decides X-Robots-Tag, whatever earlier blocks gave.
    pub(super) fn overrides_tags(&self) -> bool {
        self.detaches || self.replaces && !self.given.is_empty()
    }

    fn add_field(&mut self, field: &headers::Field<'_>, notes: &mut Notes) -> Result<(), Mistake> {
        let (name, spelling) = (fields::editable(field.name)?, field.name.to_owned());
        field.value.map(fields::value).transpose()?;
        if let Some(meant) = nearest(field.name, ["X-Robots-Tag"].into_iter()) {
            notes.remark(
                field.line,
                format!("no crawler reads `{spelling}`; `{meant}` was probably meant"),
            );
        }
        self.fields.push(Field { name, spelling, value: field.value.map(str::to_owned) });
        Ok(())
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
