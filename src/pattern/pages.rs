//! Long lists of single pages, looked up by hash.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::path::{Buffer, CleanPath, split_target};
use super::query::Query;

/// Pages, each carrying a value. Any of a page's four spellings stands for all of them.
#[derive(Debug)]
pub(crate) struct PageSet<T> {
    entries: HashTable<Entry<T>>,
    hasher: RandomState,
    /// The names and values that each entry with a query needs.
    queries: Vec<Vec<(String, String)>>,
}

/// About one cache line, so that most lookups cost one miss.
#[derive(Debug)]
struct Entry<T> {
    /// The page, followed by one of the entry's parameters if it has any, so that a list of
    /// `/get.php?id=…` lines is not searched line by line.
    key: SmallVec<[u8; 40]>,
    /// A position in `queries`.
    query: Option<u32>,
    value: T,
}

impl<T> Default for PageSet<T> {
    fn default() -> Self {
        Self { entries: HashTable::new(), hasher: RandomState::default(), queries: Vec::new() }
    }
}

impl<T: Copy + PartialEq> PageSet<T> {
    /// A target with a query matches only the requests that have all its parameters.
    pub(crate) fn insert(&mut self, target: &str, value: T) {
        let (path, query) = split_target(target);
        let path = CleanPath::new(path);
        let query = Query::new(query);
        let needs =
            query.parameters().iter().map(|(name, value)| (name.to_string(), value.to_string()));
        let needs: Vec<_> = needs.collect();
        let keys = needs.iter().map(|(name, value): &(String, String)| key(&path, name, value));
        let least_shared = keys.min_by_key(|key| self.under(key).count());
        let key = least_shared.as_deref().unwrap_or(path.page());
        // A repeat may have been filed under another of its parameters, but only once under each.
        if self.under(key).any(|entry| entry.value == value && self.needs(entry) == needs) {
            return;
        }
        let query = (!needs.is_empty()).then_some(self.queries.len() as u32);
        self.queries.extend(query.map(|_| needs));
        let entry = Entry { key: key.into(), query, value };
        let hash = |entry: &Entry<T>| self.hasher.hash_one(&*entry.key);
        self.entries.insert_unique(hash(&entry), entry, hash);
    }

    /// Reports the value of each entry that matches, perhaps more than once.
    pub(crate) fn matches(&self, path: &CleanPath, query: &Query<'_>, mut found: impl FnMut(T)) {
        if self.entries.is_empty() {
            return;
        }
        self.under(path.page()).for_each(|entry| found(entry.value));
        if self.queries.is_empty() {
            return;
        }
        let given = query.parameters();
        let is_given = |(name, value): &(String, String)| {
            given.binary_search_by(|(n, v)| (&**n, &**v).cmp(&(&**name, &**value))).is_ok()
        };
        for (name, value) in given {
            let key = key(path, name, value);
            let entries = self.under(&key).filter(|entry| self.needs(entry).iter().all(is_given));
            entries.for_each(|entry| found(entry.value));
        }
    }

    fn under<'a>(&'a self, key: &'a [u8]) -> impl Iterator<Item = &'a Entry<T>> {
        self.entries.iter_hash(self.hasher.hash_one(key)).filter(move |entry| *entry.key == *key)
    }

    fn needs(&self, entry: &Entry<T>) -> &[(String, String)] {
        entry.query.map_or(&[], |position| &self.queries[position as usize])
    }
}

/// No clean path holds `//`, so a key with a parameter is never taken for a page.
fn key(path: &CleanPath, name: &str, value: &str) -> Buffer {
    let mut key = Buffer::from_slice(path.page());
    for piece in ["//", name, "=", value] {
        key.extend_from_slice(piece.as_bytes());
    }
    key
}
