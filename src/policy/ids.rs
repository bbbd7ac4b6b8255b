//! The positions of sites and of tag rules, and the lists that only those can index.

use typed_index_collections::TiVec;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(u32);

        impl From<usize> for $name {
            fn from(position: usize) -> Self {
                // The limit on a policy's size keeps every position far below 2³².
                Self(position as u32)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0 as usize
            }
        }
    )*};
}

ids! {
    /// A site, in the order of the policy file.
    SiteId;
    /// A tag rule, among those of all sites.
    RuleId;
}

pub(crate) type BySite<T> = TiVec<SiteId, T>;
pub(crate) type ByRule<T> = TiVec<RuleId, T>;

/// The rules in a range, in order.
pub(crate) fn each_rule(
    range: &std::ops::Range<RuleId>,
) -> impl Iterator<Item = RuleId> + Clone + use<> {
    (range.start.0..range.end.0).map(RuleId)
}
