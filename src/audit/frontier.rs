//! The URLs that wait to be fetched. It holds no more of each kind than could ever be.

use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;
use url::Url;

/// Of the pages that link to one URL, so many are remembered.
const MOST_HOLDERS: usize = 10;

/// How a URL was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// A finding hangs on it: the home page, a canonical, or the end of this many redirects.
    Needed(usize),
    Listed,
    Linked,
    /// A style, script or image.
    Embedded,
}

#[derive(Debug)]
pub(super) struct Frontier {
    /// The most URLs that it hands out.
    pub(super) limit: usize,
    /// The folder that the crawl keeps to, with no final slash.
    under: String,
    queues: [VecDeque<(Url, Source)>; 4],
    places: HashMap<Box<str>, Place>,
    taken: usize,
    /// A URL that there was no room for.
    dropped: Option<Url>,
}

#[derive(Debug)]
struct Place {
    /// The first queue that it is in, or `None` once it has been handed out.
    queue: Option<usize>,
    holders: Vec<Rc<str>>,
}

/// `folder` has no final slash.
pub(super) fn is_in(folder: &str, path: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Source {
    fn queue(self) -> usize {
        match self {
            Self::Needed(_) => 0,
            Self::Listed => 1,
            Self::Linked => 2,
            Self::Embedded => 3,
        }
    }
}

impl Frontier {
    pub(super) fn new(limit: usize, under: &str) -> Self {
        let ((queues, places), under) =
            (Default::default(), under.trim_end_matches('/').to_owned());
        Self { limit, under, queues, places, taken: 0, dropped: None }
    }

    pub(super) fn covers(&self, url: &Url) -> bool {
        is_in(&self.under, url.path())
    }

    /// A URL that already waits can still move forward. `holder` is a page that links to it or embeds it.
    pub(super) fn add(&mut self, url: Url, source: Source, holder: Option<&Rc<str>>) {
        let (queue, is_covered) = (source.queue(), self.covers(&url));
        let has_room = self.queues[queue].len() < self.limit;
        let place = match self.places.get_mut(url.as_str()) {
            Some(place) => place,
            None if !is_covered => return,
            None if !has_room => return self.dropped = self.dropped.take().or(Some(url)),
            None => self
                .places
                .entry(url.as_str().into())
                .or_insert(Place { queue: Some(usize::MAX), holders: Vec::new() }),
        };
        let is_new = |it: &&Rc<str>| {
            place.holders.len() < MOST_HOLDERS
                && place.holders.last() != Some(it)
                && ***it != *url.as_str()
        };
        place.holders.extend(holder.filter(is_new).cloned());
        if has_room && place.queue.is_some_and(|before| queue < before) {
            place.queue = Some(queue);
            self.queues[queue].push_back((url, source));
        }
    }

    pub(super) fn holders(&self, url: &Url) -> &[Rc<str>] {
        self.places.get(url.as_str()).map_or(&[], |place| &place.holders)
    }

    /// Listed and linked URLs take turns, so that neither a long sitemap nor endless links use up
    /// the limit alone.
    pub(super) fn take(&mut self) -> Option<(Url, Source)> {
        let order = if self.taken.is_multiple_of(2) { [0, 1, 2, 3] } else { [0, 2, 1, 3] };
        while self.taken < self.limit {
            let (url, source) = order.iter().find_map(|&queue| self.queues[queue].pop_front())?;
            if self.places.get_mut(url.as_str()).and_then(|place| place.queue.take()).is_some() {
                self.taken += 1;
                return Some((url, source));
            }
        }
        None
    }

    /// How many URLs the crawl will come to, as far as is known.
    pub(super) fn expected(&self) -> usize {
        self.places.len().min(self.limit)
    }

    /// A URL that was found and never handed out.
    pub(super) fn left_over(&self) -> Option<&Url> {
        let waiting = self.queues.iter().flatten().map(|(url, _)| url);
        waiting
            .chain(&self.dropped)
            .find(|url| self.places.get(url.as_str()).is_none_or(|it| it.queue.is_some()))
    }
}
