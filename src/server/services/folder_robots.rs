//! The robots.txt that a `root` is served with, so that the log can say who broke it.

use std::path::Path;
use std::sync::Arc;

use crate::config::files::{Version, version};
use crate::policy::Site;
use crate::policy::site_robots::read_in_folder;
use crate::robots::file::RobotsTxt;

#[derive(Debug)]
pub(in crate::server) struct FolderRobots {
    pub(in crate::server) file: RobotsTxt<usize>,
    /// `None` until the disk has been asked.
    version: Option<Option<Version>>,
}

impl FolderRobots {
    /// From the text that is served.
    pub(super) fn of(text: &[u8]) -> Arc<Self> {
        Arc::new(Self { file: RobotsTxt::parse(text, |_| true), version: None })
    }

    /// A new one, if the file has changed since `last` and can be read.
    pub(super) fn reread(site: &Site, root: &Path, last: Option<&Self>) -> Option<Arc<Self>> {
        let path = root.join("robots.txt");
        let version = Some(version(&path));
        if last.is_some_and(|last| last.version == version) || !root.is_dir() {
            return None;
        }
        let own = read_in_folder(&path).ok()?;
        let text = site.join_robots(&own).ok().and_then(|it| it.text).unwrap_or(own);
        Some(Arc::new(Self { file: RobotsTxt::parse(&text, |_| true), version }))
    }
}
