//! Long lists of single pages, looked up by hash.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::path::{Buffer, CleanPath, split_target};
use super::query::{Parameter, Query};

/// The value of a record that only leads on to others.
const LEADS_ON: u32 = u32::MAX;
/// Starts the key of a parameter's record. No clean path holds it.
const PARAMETER: &[u8] = b"//";
/// A record's value, and the length of its key.
const HEAD: usize = 4 + 2;

/// Pages, each carrying a number.
///
/// A page with a query is a chain of records: the page's, and one for each parameter in order,
/// each keyed by the record before it. So a list of `/get.php?id=…` lines is not searched line by line.
#[derive(Debug, Default)]
pub(crate) struct PageSet {
    /// End to end, so that a page costs little more than its text.
    records: Vec<u8>,
    /// Where each record starts.
    index: HashTable<u32>,
    hasher: RandomState,
}

/// A set holds up to 4 GiB.
#[derive(Debug)]
pub(crate) struct Full;

impl PageSet {
    /// Makes room for more pages, of about `bytes` in all.
    pub(crate) fn reserve(&mut self, pages: usize, bytes: usize) {
        self.records.reserve(bytes + pages * HEAD);
        self.index.reserve(pages, |&at| self.hasher.hash_one(record(&self.records, at).1));
    }

    /// Keys a target by [`CleanPath::page`], so that any of its four spellings stands for all.
    pub(crate) fn insert_page(&mut self, target: &str, value: u32) -> Result<(), Full> {
        let (path, query) = split_target(target);
        self.insert(CleanPath::new(path).page(), Query::new(query).parameters(), value)
    }

    /// It matches only the requests that have all of `needed`, which is sorted.
    pub(crate) fn insert(
        &mut self,
        page: &[u8],
        needed: &[Parameter<'_>],
        value: u32,
    ) -> Result<(), Full> {
        let mut key = Buffer::from_slice(page);
        for parameter in needed {
            key = parameter_key(self.add(&key, LEADS_ON)?, parameter);
        }
        self.add(&key, value).map(drop)
    }

    /// Reports the value of each page that matches.
    pub(crate) fn matches(&self, page: &[u8], query: &Query<'_>, mut found: impl FnMut(u32)) {
        if self.index.is_empty() {
            return;
        }
        for (at, value) in self.under(page) {
            if value == LEADS_ON {
                self.follow(at, query.parameters(), &mut found)
            } else {
                found(value)
            }
        }
    }

    /// How many pages it has that `other` lacks.
    pub(crate) fn beyond(&self, other: Option<&Self>) -> usize {
        let is_in_other = |at| {
            let Some(other) = other else { return false };
            self.key_in(other, at).is_some_and(|key| other.under(&key).any(|it| it.1 != LEADS_ON))
        };
        let pages = self.index.iter().filter(|&&at| record(&self.records, at).0 != LEADS_ON);
        // A page that several rules list counts once.
        let is_first = |at| {
            self.under(record(&self.records, at).1).find(|it| it.1 != LEADS_ON).map(|it| it.0)
                == Some(at)
        };
        pages.filter(|&&at| !is_in_other(at) && is_first(at)).count()
    }

    /// The key that one of this set's records would have in `other`.
    fn key_in(&self, other: &Self, at: u32) -> Option<Buffer> {
        let key = record(&self.records, at).1;
        let Some((before, rest)) = key.strip_prefix(PARAMETER).and_then(<[u8]>::split_first_chunk)
        else {
            return Some(Buffer::from_slice(key));
        };
        let before = self.key_in(other, u32::from_le_bytes(*before))?;
        let (before, _) = other.under(&before).find(|it| it.1 == LEADS_ON)?;
        Some([PARAMETER, &before.to_le_bytes(), rest].concat().into())
    }

    fn follow(&self, before: u32, parameters: &[Parameter<'_>], found: &mut impl FnMut(u32)) {
        for (nth, parameter) in parameters.iter().enumerate() {
            for (at, value) in self.under(&parameter_key(before, parameter)) {
                if value == LEADS_ON {
                    self.follow(at, &parameters[nth + 1..], found)
                } else {
                    found(value)
                }
            }
        }
    }

    /// Returns where the record is.
    fn add(&mut self, key: &[u8], value: u32) -> Result<u32, Full> {
        if let Some((at, _)) = self.under(key).find(|it| it.1 == value) {
            return Ok(at);
        }
        let at = u32::try_from(self.records.len()).map_err(|_| Full)?;
        let length = u16::try_from(key.len()).map_err(|_| Full)?;
        [&value.to_le_bytes()[..], &length.to_le_bytes(), key]
            .iter()
            .for_each(|it| self.records.extend(*it));
        let hash = |&at: &u32| self.hasher.hash_one(record(&self.records, at).1);
        self.index.insert_unique(hash(&at), at, hash);
        Ok(at)
    }

    /// Where each record with this key is, and its value.
    fn under(&self, key: &[u8]) -> impl Iterator<Item = (u32, u32)> {
        self.index.iter_hash(self.hasher.hash_one(key)).filter_map(move |&at| {
            let (value, found) = record(&self.records, at);
            (found == key).then_some((at, value))
        })
    }
}

/// A record's value and key.
fn record(records: &[u8], at: u32) -> (u32, &[u8]) {
    let Some((&[a, b, c, d, low, high], rest)) = records[at as usize..].split_first_chunk::<HEAD>()
    else {
        return (LEADS_ON, &[]);
    };
    (u32::from_le_bytes([a, b, c, d]), &rest[..usize::from(u16::from_le_bytes([low, high]))])
}

/// No text holds the byte 0xFF, so it parts the name from the value.
fn parameter_key(before: u32, (name, value): &Parameter<'_>) -> Buffer {
    let mut key = Buffer::new();
    for piece in [PARAMETER, &before.to_le_bytes(), name.as_bytes(), b"\xFF", value.as_bytes()] {
        key.extend_from_slice(piece);
    }
    key
}
