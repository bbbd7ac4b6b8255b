//! What a folder shows of how it was hosted, for `crawlgate init --root`.

use std::path::{Path, PathBuf};

use super::host_file::{Format, HostFile, evident_host};
use super::notes::Notes;
use super::route::Route;
use crate::config::source::{Source, read_limited};
use crate::platform::Platform;
use crate::policy::hosting::folder::{FILE_NAMES, LARGEST_FILE_MIB};
use crate::policy::hosting::lookup::is_hidden;

const SETTINGS: [(&str, Platform); 4] = [
    ("netlify.toml", Platform::Netlify),
    ("wrangler.toml", Platform::Cloudflare),
    ("wrangler.json", Platform::Cloudflare),
    ("wrangler.jsonc", Platform::Cloudflare),
];

#[derive(Debug)]
pub(crate) struct Survey {
    /// With the reason for it. `None` if the folder has no file to apply.
    pub(crate) platform: Option<(Platform, String)>,
    /// For a single-page app that needs a fallback: the globs that it must leave to `_redirects`.
    pub(crate) fallback: Option<Vec<String>>,
    /// A netlify.toml has redirects or headers, which `platform` does not apply.
    pub(crate) has_toml_rules: bool,
}

impl Survey {
    pub(crate) fn of(root: &Path, given: Option<Platform>) -> Self {
        let formats = FILE_NAMES.into_iter().zip([Format::Redirects, Format::Headers]);
        let files: Vec<_> = (formats.filter(|(name, _)| root.join(name).exists()))
            .map(|(name, format)| HostFile { source: read(&root.join(name)), format })
            .collect();
        let platform = (given.map(|platform| (platform, "`--platform` says so".to_owned())))
            .or_else(|| (!files.is_empty()).then(|| guess(root, &files)));
        let host = platform.as_ref().map_or(Platform::Netlify, |(platform, _)| *platform);
        let toml = nearby(root, "netlify.toml").map(|it| HostFile::netlify_toml(read(&it)));
        let has_rules = |file: HostFile| {
            let notes = &mut Notes::default();
            file.redirects(notes).len() + file.headers(Platform::Netlify, notes).len() > 0
        };
        Self {
            platform,
            fallback: fallback(&files, host).filter(|_| has_only_index(root)),
            has_toml_rules: toml.is_some_and(|file| file.is_ok_and(has_rules)),
        }
    }
}

/// A file that cannot be read counts as empty. Loading the policy reports it.
fn read(path: &Path) -> Source {
    let bytes = path.is_file().then(|| read_limited(path, LARGEST_FILE_MIB).ok()).flatten();
    Source::new(path.display().to_string(), encoding_rs::UTF_8.decode(&bytes.unwrap_or_default()).0)
}

fn guess(root: &Path, files: &[HostFile]) -> (Platform, String) {
    if let Some((platform, line)) = evident_host(files) {
        return (platform, format!("only that host reads {line}"));
    }
    let mut found = SETTINGS.into_iter().filter(|(name, _)| nearby(root, name).is_some());
    match found.next().filter(|first| found.all(|other| other.1 == first.1)) {
        Some((name, platform)) => (platform, format!("there is a {name}")),
        None => (Platform::Netlify, "that is the default, and nothing shows which host the files are for; change it if the site was on Cloudflare".to_owned()),
    }
}

/// A file in the folder, or beside it.
fn nearby(root: &Path, name: &str) -> Option<PathBuf> {
    [root.join(name), root.join("..").join(name)].into_iter().find(|path| path.is_file())
}

/// `None` where `_redirects` has a catch-all. A policy's entries come before that file's lines, so
/// the fallback would otherwise answer in place of each of them.
fn fallback(files: &[HostFile], platform: Platform) -> Option<Vec<String>> {
    let mut except = Vec::new();
    for (_, line) in files.iter().flat_map(|file| file.redirects(&mut Notes::default())) {
        let Ok(rule) = line.rule(platform) else { continue };
        let Ok(route) = Route::parse(line.from, platform) else { continue };
        if !route.is_whole_site() {
            except.push(route.glob);
        } else if rule.from.conditions.is_none() {
            return None;
        }
    }
    super::robots::keep_first(&mut except);
    Some(except)
}

/// Whether `index.html` is the folder's only page. A `404.html` is a page too.
fn has_only_index(root: &Path) -> bool {
    let (index, mut folders) = (root.join("index.html"), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|it| !is_hidden(it.file_name().as_encoded_bytes())) {
            let path = entry.path();
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            if entry.file_type().is_ok_and(|it| it.is_dir()) {
                folders.push(path);
            } else if path != index && (extension == "html" || extension == "htm") {
                return false;
            }
        }
    }
    index.is_file()
}
