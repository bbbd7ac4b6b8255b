//! The rules with no path and no query, merged at load so that a request does not pay for each.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::ids::{ByRule, RuleId};
use super::rule::{Effect, TagRule, digest_of};
use crate::pattern::media::Media;
use crate::pattern::path::fold_case;
use crate::tags::set::TagSet;

/// Up to this many are matched one by one like any other rule, which is quicker.
pub(super) const FEW: usize = 8;

#[derive(Debug)]
pub(super) struct Sitewide {
    /// In rising order.
    pub(super) rules: Vec<RuleId>,
    pub(super) digest: u64,
    /// The rules with no `types`.
    untyped: Option<Arc<Bundle>>,
    by_type: HashMap<Box<[u8]>, Arc<Bundle>>,
    /// For `image/*` and its like, of which there are only a dozen.
    by_start: Vec<(Box<[u8]>, Arc<Bundle>)>,
}

/// Rules that apply together, and all that they send.
#[derive(Debug)]
pub(super) struct Bundle {
    pub(super) rules: Vec<Arc<TagRule>>,
    pub(super) effect: Effect,
}

impl Sitewide {
    pub(super) fn new(positions: Vec<RuleId>, all: &ByRule<Arc<TagRule>>) -> Self {
        let effect = |rule: RuleId| &all[rule].effect;
        let mut members = BTreeMap::<Option<&str>, Vec<Arc<TagRule>>>::new();
        for &rule in &positions {
            let types = effect(rule).types.iter().flat_map(|kind| &kind.types);
            let keys = types.map(|it| Some(it.as_str()));
            keys.chain(effect(rule).types.is_empty().then_some(None))
                .for_each(|key| members.entry(key).or_default().push(Arc::clone(&all[rule])));
        }
        let mut sitewide = Self {
            digest: digest_of(positions.iter().map(|&rule| effect(rule).digest).collect(), None, 0),
            rules: positions,
            untyped: None,
            by_type: HashMap::default(),
            by_start: Vec::new(),
        };
        for (key, rules) in members {
            let mut tags = TagSet::default();
            rules.iter().for_each(|rule| tags.merge(&rule.effect.tags));
            let bundle = Arc::new(Bundle { rules, effect: Effect::new(Vec::new(), tags) });
            match key.map(|key| (key, key.strip_suffix('*'))) {
                None => sitewide.untyped = Some(bundle),
                Some((_, Some(start))) => sitewide.by_start.push((start.as_bytes().into(), bundle)),
                Some((key, None)) => drop(sitewide.by_type.insert(key.as_bytes().into(), bundle)),
            }
        }
        sitewide
    }

    pub(super) fn depends_on_type(&self) -> bool {
        !self.by_type.is_empty() || !self.by_start.is_empty()
    }

    /// Adds the bundles that hold for a response; `media` is `None` unless it is a success.
    pub(super) fn collect(
        &self,
        media: Option<&Media<'_>>,
        found: &mut SmallVec<[Arc<Bundle>; 2]>,
    ) {
        found.extend(self.untyped.clone());
        for given in media.into_iter().flat_map(Media::types).map(fold_case) {
            let started = self.by_start.iter().filter(|(start, _)| given.starts_with(start));
            found.extend(started.map(|(_, it)| it).chain(self.by_type.get(&*given)).cloned());
        }
    }
}
