//! Counts bodies for as long as anything refers to them, as a stalled client does.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

#[derive(Debug, Clone, Default)]
pub(crate) struct Tally(Arc<AtomicUsize>);

struct Counted<T: AsRef<[u8]>>(T, Tally);

impl Tally {
    pub(crate) fn total(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn count(&self, bytes: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        self.0.fetch_add(bytes.as_ref().len(), Relaxed);
        Bytes::from_owner(Counted(bytes, self.clone()))
    }

    /// The same for bytes that stay, without their spare capacity.
    pub(crate) fn hold(&self, bytes: Vec<u8>) -> Bytes {
        self.count(bytes.into_boxed_slice())
    }
}

impl<T: AsRef<[u8]>> AsRef<[u8]> for Counted<T> {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

impl<T: AsRef<[u8]>> Drop for Counted<T> {
    fn drop(&mut self) {
        self.1.0.fetch_sub(self.0.as_ref().len(), Relaxed);
    }
}
