//! The decision function. Requests, `explain`, `diff`, `audit` and the lints all call it.

use std::sync::Arc;

use http::HeaderValue;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::canonical::Canonical;
use super::rule::{TagRule, digest_of, header_values};
use super::sitewide::{Bundle, Sitewide};
use super::{Policy, matcher};
use crate::pattern::media::{Ending, Media};
use crate::pattern::path::CleanPath;
use crate::pattern::query::Query;
use crate::tags::set::TagSet;

/// nginx and Apache take no longer URL either, so no working link has one.
const LONGEST_TARGET: usize = 8 * 1024;
/// Globs with `**` cost time for each segment.
const MOST_SEGMENTS: usize = 256;

/// What a URL gets, as far as the request can tell. The response's type settles the rest.
#[derive(Debug, Clone, Default)]
pub(crate) struct Decision {
    /// It gets 414, and is matched against nothing.
    pub(crate) is_too_long: bool,
    /// `/robots.txt` gets no rule.
    pub(crate) is_robots_txt: bool,
    /// The positions of the rules whose paths and query match, in rising order.
    pub(super) rules: SmallVec<[u32; 8]>,
    /// More such rules, where a site has many with no path.
    pub(super) sitewide: SmallVec<[Arc<Sitewide>; 2]>,
    pub(crate) canonical: Option<Canonical>,
    pub(crate) drops_origin_tags: bool,
    /// The path's, for a response whose own type says nothing.
    pub(crate) ending: Ending,
}

impl Policy {
    /// Takes the path and query as the client sent them. Allocates only for a canonical.
    pub(crate) fn decide(&self, site: usize, raw_path: &str, query: Option<&str>) -> Decision {
        let (site, path) = (&self.sites[site], CleanPath::new(raw_path));
        let mut decision = Decision {
            is_too_long: raw_path.len() + query.map_or(0, |it| it.len() + 1) > LONGEST_TARGET
                || raw_path.len() > MOST_SEGMENTS && path.segments() > MOST_SEGMENTS,
            is_robots_txt: path.is_robots_txt(),
            ..Decision::default()
        };
        if decision.is_too_long || decision.is_robots_txt {
            return decision;
        }
        let (matchers, query) = ([&site.matcher, &self.shared], Query::new(query));
        matcher::collect(matchers, &self.rules, &path, &query, &mut decision);
        // `/cv.html.gz` is `/cv.html` to whoever unpacks it, so it gets that page's rules as well.
        let unpacked = path.unpacked();
        if let Some(unpacked) = &unpacked {
            matcher::collect(matchers, &self.rules, unpacked, &query, &mut decision);
            decision.rules.sort_unstable();
            decision.rules.dedup();
        }
        decision.canonical =
            site.canonicals.of(&path).or_else(|| site.canonicals.of(unpacked.as_ref()?));
        decision.drops_origin_tags = site.drops_origin_tags;
        decision.ending = Ending::of(path.as_bytes());
        decision
    }
}

impl Decision {
    /// Whether anything could change a response for this URL.
    pub(crate) fn could_apply(&self) -> bool {
        !self.rules.is_empty()
            || !self.sitewide.is_empty()
            || self.canonical.is_some()
            || self.drops_origin_tags
    }

    /// The positions of the rules whose paths and query match, some perhaps twice.
    pub(crate) fn selected(&self) -> impl Iterator<Item = u32> {
        self.rules.iter().chain(self.sitewide.iter().flat_map(|it| &it.rules)).copied()
    }

    pub(crate) fn depends_on_type(&self, policy: &Policy) -> bool {
        self.rules.iter().any(|&rule| !policy.rules[rule as usize].effect.types.is_empty())
            || self.sitewide.iter().any(|it| it.depends_on_type())
    }

    /// Keeps only the rules that hold for a response; `media` is `None` unless it is a success.
    pub(crate) fn applied(&self, policy: &Policy, media: Option<&Media<'_>>) -> AppliedRules {
        let holds = |&rule: &u32| policy.rules[rule as usize].effect.applies_to(media);
        let mut bundles = SmallVec::new();
        self.sitewide.iter().for_each(|it| it.collect(media, &mut bundles));
        AppliedRules { rules: self.rules.iter().copied().filter(holds).collect(), bundles }
    }

    /// A hash of what this URL's rules do. Their names and order are no part of it.
    pub(crate) fn digest(&self, policy: &Policy) -> u64 {
        let own = self.rules.iter().map(|&it| policy.rules[it as usize].effect.digest);
        digest_of(
            own.chain(self.sitewide.iter().map(|it| it.digest)).collect(),
            self.canonical.as_ref().map(|canonical| xxh3_64(canonical.url.as_bytes())),
            u64::from(self.drops_origin_tags),
        )
    }
}

/// The rules that one response gets.
#[derive(Debug, Clone, Default)]
pub(crate) struct AppliedRules {
    rules: SmallVec<[u32; 8]>,
    bundles: SmallVec<[Arc<Bundle>; 1]>,
}

impl AppliedRules {
    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.bundles.is_empty()
    }

    /// In rising order.
    pub(crate) fn positions(&self) -> impl Iterator<Item = usize> + use<> {
        let mut all = self.rules.clone();
        all.extend(self.bundles.iter().flat_map(|bundle| &bundle.rules).copied());
        all.sort_unstable();
        all.dedup();
        all.into_iter().map(|rule| rule as usize)
    }

    pub(crate) fn rules<'a>(&self, policy: &'a Policy) -> impl Iterator<Item = &'a TagRule> {
        self.positions().map(|rule| &policy.rules[rule])
    }

    /// The X-Robots-Tag lines of these rules, merged with what the origin said.
    pub(crate) fn lines(
        &self,
        policy: &Policy,
        origin: Option<TagSet>,
    ) -> SmallVec<[HeaderValue; 2]> {
        let own = self.rules.iter().map(|&rule| &*policy.rules[rule as usize].effect);
        let effects = own.chain(self.bundles.iter().map(|bundle| &bundle.effect));
        let mut others = effects.clone();
        if let Some(first) = others.next().filter(|_| origin.is_none())
            && others.all(|other| other.tags == first.tags)
        {
            return first.lines.iter().cloned().collect();
        }
        let mut merged = origin.unwrap_or_default();
        effects.for_each(|effect| merged.merge(&effect.tags));
        header_values(merged.lines()).into()
    }
}
