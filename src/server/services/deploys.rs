//! Follows each `root`'s `_redirects` and `_headers`, which a deploy changes with no reload.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use annotate_snippets::Renderer;

use crate::config::files::Files;
use crate::config::report::Report;
use crate::policy::hosting::folder::SiteFolder;
use crate::server::Shared;
use crate::server::observe::messages::Level;

/// Polling also sees a swapped symlink and a network mount, which a watch on the folder would not.
const EVERY: Duration = Duration::from_millis(500);

/// The thread lasts as long as the process.
pub(in crate::server) fn follow(shared: &'static Shared) -> io::Result<()> {
    let thread = std::thread::Builder::new().name("deploys".into());
    thread
        .spawn(|| {
            loop {
                std::thread::sleep(EVERY);
                refresh(shared);
            }
        })
        .map(drop)
}

fn refresh(shared: &Shared) {
    let live = shared.live.load_full();
    for (site, route) in live.routes.iter_enumerated() {
        let Some(slot) = &route.folder else { continue };
        let Some(before) = Some(slot.load_full()).filter(|it| it.is_stale()) else { continue };
        let (files, mut report) = (Files::waiting_for_writers(), Report::default());
        if let Some(folder) =
            SiteFolder::load(&live.policy, site, &before.root, Some(&before), &files, &mut report)
        {
            slot.store(Arc::new(folder));
            shared.messages.write(Level::Warning, report.render(&Renderer::styled()));
            shared.messages.write(
                Level::Info,
                format_args!("{route}read the folder's changed `_redirects` or `_headers`"),
            );
        }
    }
}
