//! Reads a policy's files, and lets another thread see which of them is taking long.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use super::source::{ReadError, Source};

/// A file that has not been written to for this long is taken to be whole.
const QUIET: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default)]
pub(crate) struct Files {
    waits_for_writers: bool,
    /// The file that a system call is being made on, and since when.
    in_hand: Arc<Mutex<Option<(PathBuf, Instant)>>>,
}

impl Files {
    /// For the daemon. Half of a policy or a list often loads, and would silently drop the rest.
    pub(crate) fn waiting_for_writers() -> Self {
        Self { waits_for_writers: true, ..Self::default() }
    }

    pub(crate) fn read(&self, path: &Path, most_mib: u64) -> Result<Source, ReadError> {
        self.when_settled(path, || Source::read(path, most_mib))
    }

    /// Runs `read`, for the daemon only once nothing is writing to `path`.
    pub(crate) fn when_settled(
        &self,
        path: &Path,
        read: impl Fn() -> Result<Source, ReadError>,
    ) -> Result<Source, ReadError> {
        let read = || self.touch(path, &read);
        let version = || {
            let metadata = self.touch(path, || path.metadata()).ok().filter(|it| it.is_file())?;
            Some((metadata.modified().ok()?, metadata.len()))
        };
        let start = Instant::now();
        while let Some(before) = self.waits_for_writers.then(version).flatten() {
            // A time in the future tells nothing, so such a file is watched for the whole pause.
            let age = SystemTime::now().duration_since(before.0).unwrap_or_default();
            std::thread::sleep(QUIET.saturating_sub(age));
            let source = (version() == Some(before)).then(read);
            if let Some(source) = source.filter(|_| version() == Some(before)) {
                return source;
            }
            if start.elapsed() > LONGEST_WAIT {
                let seconds = LONGEST_WAIT.as_secs();
                return Err(io::Error::other(format!(
                    "it is still being written after {seconds} s"
                ))
                .into());
            }
        }
        read()
    }

    /// Runs system calls on `path`, any of which could hang.
    pub(crate) fn touch<T>(&self, path: &Path, calls: impl FnOnce() -> T) -> T {
        let set = |value| *self.in_hand.lock().unwrap_or_else(PoisonError::into_inner) = value;
        set(Some((path.to_owned(), Instant::now())));
        let outcome = calls();
        set(None);
        outcome
    }

    /// The file that has been in hand for longer than `limit`, if one has.
    pub(crate) fn hanging(&self, limit: Duration) -> Option<PathBuf> {
        let in_hand = self.in_hand.lock().unwrap_or_else(PoisonError::into_inner).clone();
        in_hand.filter(|(_, since)| since.elapsed() > limit).map(|(path, _)| path)
    }
}

/// Where a file really is, its size and times: enough to tell that a deploy has changed it.
pub(crate) type Version = (PathBuf, u64, Option<SystemTime>, Option<SystemTime>, i64);

pub(crate) fn version(path: &Path) -> Option<Version> {
    let found = path.metadata().ok()?;
    #[cfg(unix)]
    let changed = std::os::unix::fs::MetadataExt::ctime_nsec(&found)
        ^ std::os::unix::fs::MetadataExt::ctime(&found) << 30;
    #[cfg(not(unix))]
    let changed = 0;
    Some((
        path.canonicalize().ok()?,
        found.len(),
        found.modified().ok(),
        found.created().ok(),
        changed,
    ))
}
