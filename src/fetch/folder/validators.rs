//! A file's ETag and Last-Modified. Neither may stay the same when the bytes change, and a file's
//! own time cannot promise that: build tools fix it, and a rollback sets it back.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::HeaderValue;
use quick_cache::sync::Cache;
use xxhash_rust::xxh3::Xxh3;

use crate::message::conditions::Validators;

/// Up to this size an ETag is a hash of the content, so replicas agree whatever the files' times.
const LARGEST_HASHED: u64 = 8 << 20;
/// A file system's clock may not have moved between two writes this close: one that keeps
/// fractions of a second, and one that does not.
const CLOCK_TICKS: [Duration; 2] = [Duration::from_millis(20), Duration::from_secs(2)];
/// Files whose validators are remembered, for each folder.
const REMEMBERED: usize = 50_000;

#[derive(Debug, Clone)]
struct Entry {
    validators: Validators,
    /// `None` if the file could still change without this changing.
    version: Option<Version>,
}

/// All that `stat` can tell two versions of a file apart by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Version {
    file: (u64, u64),
    length: u64,
    changed: (i64, i64),
}

/// The validators last sent for each name, so that a file is hashed once.
#[derive(Debug)]
pub(super) struct Remembered(Cache<Box<[u8]>, Entry>);

impl Remembered {
    pub(super) fn new() -> Self {
        let options = quick_cache::OptionsBuilder::new()
            .estimated_items_capacity(REMEMBERED)
            .weight_capacity(REMEMBERED as u64)
            .shards(1)
            .build()
            .expect("both capacities are given");
        let (weighter, hasher, lifecycle) = Default::default();
        Self(Cache::with_options(options, weighter, hasher, lifecycle))
    }

    pub(super) fn of(
        &self,
        name: &[u8],
        file: &File,
        metadata: &Metadata,
    ) -> io::Result<Validators> {
        let version = Version {
            file: (metadata.dev(), metadata.ino()),
            length: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        };
        let last = match self.0.get(name) {
            Some(last) if last.version == Some(version) => return Ok(last.validators),
            last => last.map(|last| last.validators),
        };
        let now = SystemTime::now();
        let changed = at(metadata.ctime()) + Duration::from_nanos(metadata.ctime_nsec() as u64);
        let tick = CLOCK_TICKS[usize::from(metadata.ctime_nsec() == 0)];
        let etag = HeaderValue::try_from(etag(file, metadata)?).map_err(io::Error::other)?;
        // A date in the future would keep every later change from being seen (RFC 9110 8.8.2.1).
        let modified = Some(at(metadata.mtime())).filter(|time| *time <= now);
        let modified = modified.max(Some(at(metadata.ctime())));
        let validators = Validators {
            is_date_shared: last.is_some_and(|last| {
                last.modified == modified && (last.is_date_shared || last.etag != etag)
            }),
            etag,
            modified,
        };
        let version = now.duration_since(changed).map_or(true, |age| age > tick).then_some(version);
        self.0.insert(name.into(), Entry { validators: validators.clone(), version });
        Ok(validators)
    }
}

fn at(second: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(second.clamp(0, u32::MAX.into()) as u64)
}

fn etag(file: &File, metadata: &Metadata) -> io::Result<String> {
    let length = metadata.len();
    if length > LARGEST_HASHED {
        return Ok(match has_fixed_time(metadata) {
            true => format!(
                "\"{:x}-{:x}.{:x}-{length:x}\"",
                metadata.ino(),
                metadata.ctime(),
                metadata.ctime_nsec()
            ),
            false => format!("\"{:x}.{:x}-{length:x}\"", metadata.mtime(), metadata.mtime_nsec()),
        });
    }
    let (mut hash, mut chunk, mut offset) = (Xxh3::new(), vec![0; length.min(1 << 17) as usize], 0);
    while offset < length
        && let count @ 1.. = file.read_at(&mut chunk, offset)?
    {
        hash.update(&chunk[..count]);
        offset += count as u64;
    }
    Ok(format!("\"{:016x}\"", hash.digest()))
}

/// Nix, Bazel, npm, zip and image builders each give every file one whole second from before 2011.
/// A time that somebody picked is a midnight.
fn has_fixed_time(metadata: &Metadata) -> bool {
    const YEAR_2011: i64 = 1_293_840_000;
    metadata.mtime_nsec() == 0 && (metadata.mtime() < YEAR_2011 || metadata.mtime() % 86_400 == 0)
}
