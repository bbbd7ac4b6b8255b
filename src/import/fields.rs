//! The headers other than X-Robots-Tag, as `header` entries.
//!
//! A later entry replaces an earlier one's value, as a later block does on Netlify. Cloudflare joins
//! them, so there an entry also carries the values of the blocks that match all that it does.

use http::HeaderName;
use http::header::{LINK, SET_COOKIE, VARY};

use super::headers::Block;
use super::notes::{Line, Notes};

/// A header's line in a block.
#[derive(Debug)]
pub(super) struct Field {
    pub(super) name: HeaderName,
    pub(super) spelling: String,
    /// `None` for Cloudflare's `! Name`.
    pub(super) value: Option<String>,
}

#[derive(Debug)]
pub(super) struct HeaderDraft {
    pub(super) line: Line,
    /// `None` is all of them.
    pub(super) site: Option<usize>,
    pub(super) glob: String,
    pub(super) set: Vec<(String, Vec<String>)>,
    pub(super) remove: Vec<String>,
}

/// The entries for the blocks that apply on a site.
pub(super) fn entries(
    blocks: &[&Block],
    site: Option<usize>,
    notes: &mut Notes,
) -> Vec<HeaderDraft> {
    let mut entries = Vec::new();
    for (position, block) in blocks.iter().enumerate() {
        let (earlier, so_far) = (&blocks[..position], &blocks[..=position]);
        let mut fields: Vec<_> = block.fields.iter().collect();
        let mut seen = foldhash::HashSet::default();
        fields.retain(|field| seen.insert(&field.name));
        entries.push(entry(block, &fields, so_far, site));

        fields.retain(|it| !block.replaces && !is_added_to(it) && !block.removes(it));
        let mut narrower = Vec::new();
        for other in earlier.iter().filter(|it| fields.iter().any(|field| it.has(field))) {
            if other.route.covers(&block.route) {
                continue;
            }
            let shared: Vec<_> = fields.iter().copied().filter(|it| other.has(it)).collect();
            if block.route.covers(&other.route) {
                narrower.push((other, shared));
            } else if let Some(field) =
                shared.iter().find(|it| !other.values(it).eq(block.values(it)))
                && let Some(url) = block.route.shared_path(&other.route)
            {
                notes.remark_at(&block.line, format!(
                    "at a URL such as {url}, Cloudflare joins this `{}` to that of {}; the policy sends this one alone",
                    field.spelling, other.line
                ));
            }
        }
        // This block's entry has just replaced their values, so they are given again, widest first.
        narrower.sort_by_cached_key(|(other, _)| {
            earlier.iter().filter(|it| it.route.covers(&other.route)).count()
        });
        entries.extend(narrower.iter().map(|(other, shared)| entry(other, shared, so_far, site)));
    }
    entries
}

/// Gives `block`'s paths what they have of `fields` after the blocks `so_far`.
fn entry(block: &Block, fields: &[&Field], so_far: &[&Block], site: Option<usize>) -> HeaderDraft {
    let (mut set, mut remove) = (Vec::new(), Vec::new());
    for field in fields {
        let mut givers = so_far.iter().filter(|it| it.has(field));
        let lines: Vec<_> = if block.replaces || is_added_to(field) {
            block.values(field).collect()
        } else {
            let covering = givers.clone().filter(|it| it.route.covers(&block.route));
            covering.flat_map(|it| it.values(field)).collect()
        };
        let kept = lines.rsplit(Option::is_none).next().unwrap_or_default();
        let values: Vec<_> = kept.iter().flatten().map(|it| (*it).to_owned()).collect();
        let is_rival = |it: &&Block| it.line != block.line && it.route.may_overlap(&block.route);
        if values.is_empty()
            || is_added_to(field)
                && (block.removes(field) || block.replaces && givers.any(is_rival))
        {
            remove.push(field.spelling.clone());
        }
        if !values.is_empty() {
            let lines = if field.name == SET_COOKIE { values } else { vec![values.join(", ")] };
            set.push((field.spelling.clone(), lines));
        }
    }
    HeaderDraft { line: block.line.clone(), site, glob: block.route.glob.clone(), set, remove }
}

/// `set` adds to these, so only `remove` takes back an earlier entry's value.
fn is_added_to(field: &Field) -> bool {
    matches!(field.name, VARY | LINK)
}

impl Block {
    /// The values of its lines with the name of `field`.
    fn values(&self, field: &Field) -> impl Iterator<Item = Option<&str>> {
        self.fields.iter().filter(|it| it.name == field.name).map(|it| it.value.as_deref())
    }

    fn has(&self, field: &Field) -> bool {
        self.values(field).next().is_some()
    }

    fn removes(&self, field: &Field) -> bool {
        self.values(field).any(|value| value.is_none())
    }
}
