//! The most frequent of endlessly many things, in bounded memory.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// When this many are held, the rarer half is forgotten. So a count is exact unless a log has more
/// different things than this, and is never too high.
const ROOM: usize = 50_000;
/// Texts count as one if they agree this far.
const LONGEST: usize = 300;

/// Counts pairs of a group and a text.
pub(super) struct Top<G> {
    counts: HashTable<(G, Box<[u8]>, u64)>,
    hasher: RandomState,
}

impl<G> Default for Top<G> {
    fn default() -> Self {
        Self { counts: HashTable::new(), hasher: RandomState::default() }
    }
}

impl<G: Copy + Hash + Ord> Top<G> {
    pub(super) fn add(&mut self, group: G, text: &[u8]) {
        let text = &text[..text.len().min(LONGEST)];
        let hash = self.hasher.hash_one((group, text));
        if let Some(entry) = self.counts.find_mut(hash, |it| it.0 == group && *it.1 == *text) {
            entry.2 += 1;
            return;
        }
        if self.counts.len() >= ROOM {
            let mut counts: Vec<_> = self.counts.iter().map(|it| it.2).collect();
            let middle = *counts.select_nth_unstable(ROOM / 2).1;
            self.counts.retain(|it| it.2 > middle);
        }
        self.counts.insert_unique(hash, (group, text.into(), 1), |it| {
            self.hasher.hash_one((it.0, &*it.1))
        });
    }

    /// The most frequent first.
    pub(super) fn sorted(&self) -> impl Iterator<Item = (G, String, u64)> {
        let mut all: Vec<_> = self.counts.iter().collect();
        all.sort_unstable_by_key(|it| (std::cmp::Reverse(it.2), it.0, &it.1));
        all.into_iter().map(|(group, text, count)| {
            (*group, String::from_utf8_lossy(text).into_owned(), *count)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_frequent_outlasts_a_flood_of_what_is_not() {
        let mut top = Top::default();
        for number in 0..3 * ROOM {
            top.add((), number.to_string().as_bytes());
            if number % 1000 == 0 {
                top.add((), b"often");
            }
        }
        assert_eq!(top.sorted().next(), Some(((), "often".to_owned(), 150)));
        assert!(top.counts.len() <= ROOM);
    }
}
