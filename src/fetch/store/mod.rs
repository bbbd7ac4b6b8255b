//! One bounded store of files and their packed forms, for all workers and all sites.
//!
//! Its eviction, S3-FIFO, keeps what is asked for twice over what is asked for once, so a crawl
//! does not push the hot pages out.

mod packing;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use prometheus_client::metrics::counter::Counter;
use quick_cache::sync::Cache;

use self::packing::Packers;
pub(super) use self::packing::{Coding, Forms};
use super::folder::Stored;
use crate::message::tally::Tally;

/// Even with no room for bodies, validators are remembered, so that a file is hashed once.
const LEAST: usize = 4 << 20;
/// What responses under way may keep alive after it has left the store.
const SLACK: usize = 4 << 20;
/// An entry without its bodies, and its share of the table.
const ENTRY: usize = 640;

/// An entry's weight may not change while it is in the cache, so it is noted on the way in.
type Weighed = (Arc<Stored>, usize);

#[derive(Debug)]
pub(crate) struct Store {
    entries: Cache<Box<[u8]>, Weighed, BySize, quick_cache::DefaultHashBuilder, Evictions>,
    memory: AtomicUsize,
    /// All bodies and packed forms that are in memory.
    pub(crate) held: Tally,
    packers: Packers,
    pub(crate) hits: Counter,
    pub(crate) misses: Counter,
    pub(crate) evictions: Counter,
}

#[derive(Debug, Clone)]
struct BySize;

#[derive(Debug, Clone)]
struct Evictions(Counter);

impl Store {
    pub(crate) fn new(workers: usize) -> Self {
        let options = quick_cache::OptionsBuilder::new()
            .shards(4)
            .estimated_items_capacity(4096)
            .weight_capacity(LEAST as u64)
            .build();
        let evictions = Counter::default();
        Self {
            entries: Cache::with_options(
                options.expect("the options are fixed"),
                BySize,
                Default::default(),
                Evictions(evictions.clone()),
            ),
            memory: AtomicUsize::new(0),
            held: Tally::default(),
            packers: Packers::new(workers),
            hits: Counter::default(),
            misses: Counter::default(),
            evictions,
        }
    }

    pub(crate) fn resize(&self, memory: usize) {
        if self.memory.swap(memory, Relaxed) > memory {
            // Some of what is held may now be too large to keep.
            self.entries.retain(|_, it| it.1 <= memory / 8);
        }
        self.entries.set_capacity(memory.max(LEAST) as u64);
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<Arc<Stored>> {
        self.entries.get(key).map(|(entry, _)| entry)
    }

    pub(super) fn insert(&self, key: &[u8], entry: Arc<Stored>) {
        let weight = entry.weight();
        self.entries.insert(key.into(), (entry, weight));
    }

    /// Makes room for a form that an entry has gained.
    fn weigh_again(&self, key: &[u8]) {
        self.entries.peek(key).into_iter().for_each(|(entry, _)| self.insert(key, entry));
    }

    /// Whether a body of this length is ever kept.
    pub(super) fn takes(&self, length: u64) -> bool {
        length < (self.memory.load(Relaxed) / 16) as u64
    }

    /// False while stalled clients keep so much alive that more would break the bound.
    pub(super) fn has_room(&self) -> bool {
        self.held.total() < self.memory.load(Relaxed) + SLACK
    }
}

impl quick_cache::Weighter<Box<[u8]>, Weighed> for BySize {
    fn weight(&self, key: &Box<[u8]>, (_, weight): &Weighed) -> u64 {
        (ENTRY + key.len() + weight) as u64
    }
}

impl<K, V> quick_cache::Lifecycle<K, V> for Evictions {
    type RequestState = ();

    fn on_evict(&self, (): &mut (), _: K, _: V) {
        self.0.inc();
    }
}
