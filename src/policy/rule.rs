//! One compiled `tag`, `header` or `gone` entry: what must hold besides the path, and what it does.

use std::sync::Arc;

use http::HeaderValue;
use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::ids::RuleId;
use crate::config::source::Cited;
use crate::message::fields::FieldEdit;
use crate::pattern::media::{Media, TypePattern};
use crate::pattern::path::join_target;
use crate::pattern::query::QueryRule;
use crate::pattern::sample::FILLER;
use crate::tags::set::TagSet;

#[derive(Debug)]
pub(crate) struct TagRule {
    pub(crate) id: RuleId,
    /// Its name or, with none, `line N`.
    pub(crate) label: Arc<str>,
    pub(crate) is_named: bool,
    pub(crate) line: usize,
    pub(crate) query: Option<Box<QueryRule>>,
    /// Shared by the rules that do the same, so that a long policy's hot data stays small.
    pub(crate) effect: Arc<Effect>,
    /// For a `gone` entry, where it is written.
    pub(crate) gone: Option<Box<Cited>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Effect {
    /// Empty for any response.
    pub(crate) types: Vec<TypePattern>,
    pub(crate) tags: TagSet,
    /// `tags` as header lines.
    pub(crate) lines: Vec<HeaderValue>,
    /// What a `header` entry does.
    pub(crate) fields: Vec<FieldEdit>,
    /// Stands for all of the above in ETags, so it must not change between releases or machines.
    pub(crate) digest: u64,
}

impl TagRule {
    pub(crate) fn is_tag(&self) -> bool {
        self.gone.is_none() && self.effect.fields.is_empty()
    }
    /// A path with the query that this rule needs, if it needs one.
    pub(super) fn target(&self, path: &str) -> String {
        join_target(path, self.query.as_ref().and_then(|query| query.samples().next()).as_deref())
    }

    /// The same, with the extension of its first type where the path ends in a made-up name.
    pub(super) fn typed_target(&self, path: &str) -> String {
        let extension = self.effect.types.first().and_then(|kind| kind.usual_extensions.first());
        match extension.filter(|_| path.ends_with(FILLER)) {
            Some(extension) => self.target(&format!("{path}.{extension}")),
            None => self.target(path),
        }
    }
}

impl std::hash::Hash for Effect {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl Effect {
    pub(super) fn new(types: Vec<TypePattern>, tags: TagSet) -> Self {
        let lines = tags.lines();
        let mut names: Vec<&str> = types.iter().map(|it| it.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let digest = xxh3_64(format!("{}\n{}", names.join(" "), lines.join("\n")).as_bytes());
        Self { types, lines: header_values(lines), tags, fields: Vec::new(), digest }
    }

    pub(super) fn editing(self, fields: Vec<FieldEdit>) -> Self {
        Self {
            digest: fields.iter().fold(self.digest, |hash, edit| edit.digest(hash)),
            fields,
            ..self
        }
    }

    /// `media` is `None` for a response that is not a success, where no type holds.
    pub(crate) fn applies_to(&self, media: Option<&Media<'_>>) -> bool {
        self.types.is_empty()
            || media.is_some_and(|media| self.types.iter().any(|it| it.matches(media)))
    }
}

/// One digest for a set of them, in any order, with `last` after them.
pub(super) fn digest_of(mut parts: SmallVec<[u64; 8]>, last: Option<u64>, seed: u64) -> u64 {
    parts.sort_unstable();
    parts.dedup();
    parts.iter().chain(&last).fold(seed, |hash, part| xxh3_64_with_seed(&part.to_le_bytes(), hash))
}

/// Every line comes from a checked policy or from a header, so each is a valid value.
pub(super) fn header_values(lines: Vec<String>) -> Vec<HeaderValue> {
    lines
        .into_iter()
        .filter_map(|line| HeaderValue::from_maybe_shared(bytes::Bytes::from(line)).ok())
        .collect()
}
