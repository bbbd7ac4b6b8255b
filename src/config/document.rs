//! A policy file together with the lists that it names: all that a policy is compiled from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::code::Code;
use super::file::PolicyFile;
use super::files::Files;
use super::recover;
use super::report::Report;
use super::source::{ReadError, Source};
use super::value::Text;

pub(crate) const LARGEST_POLICY_MIB: u64 = 64;
pub(crate) const LARGEST_LIST_MIB: u64 = 256;

#[derive(Debug)]
pub(crate) struct Document {
    pub(crate) source: Arc<Source>,
    pub(crate) file: PolicyFile,
    /// Each readable list of pages or redirects, by the name that the policy gives it.
    pub(crate) lists: BTreeMap<String, Arc<Source>>,
    /// What relative file names start from.
    folder: PathBuf,
    /// Reads the files that it names.
    pub(crate) files: Files,
}

impl Document {
    /// `None`, with the reasons in `report`, if the text cannot be read as a policy at all.
    pub(crate) fn parse(
        source: Arc<Source>,
        folder: &Path,
        files: &Files,
        report: &mut Report,
    ) -> Option<Self> {
        let file = recover::read(&source.text, report)?;
        let mut document = Self {
            source,
            file,
            lists: BTreeMap::new(),
            folder: folder.to_owned(),
            files: files.clone(),
        };
        let mut lists = BTreeMap::new();
        for name in document.list_names() {
            if lists.contains_key(&name.value) {
                continue;
            }
            let path = document.path(name);
            match files.read(&path, LARGEST_LIST_MIB) {
                Ok(list) => drop(lists.insert(name.value.clone(), Arc::new(list))),
                Err(error) => report
                    .error(Code::UnreadableList, name.span, format!("cannot read the list `{}`: {error}", path.display()))
                    .help(match error {
                        ReadError::Io(_) => "the name is relative to the policy file; an empty file will do for an empty list",
                        ReadError::TooLarge(_) => "cover whole sections with `paths`, or split the list",
                        ReadError::Encoding(_) => "save the file as UTF-8",
                    }),
            }
        }
        document.lists = lists;
        Some(document)
    }

    pub(crate) fn list_names(&self) -> impl Iterator<Item = &Text> {
        let (sites, shared) = (|| self.file.site.values(), &self.file.all_sites);
        let tags = sites().flat_map(|site| &site.tag).chain(&shared.tag).map(|it| &it.paths_file);
        let headers =
            sites().flat_map(|site| &site.header).chain(&shared.header).map(|it| &it.paths_file);
        let gone = sites().flat_map(|site| &site.gone).map(|it| &it.paths_file);
        let redirects = sites().flat_map(|site| &site.redirect).map(|it| &it.file);
        tags.chain(headers).chain(gone).chain(redirects).flatten()
    }

    /// The file that a value names.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        let path: PathBuf = self.folder.join(name).components().collect();
        if path.as_os_str().is_empty() { ".".into() } else { path }
    }

    /// A short hash of the policy and its lists.
    pub(crate) fn revision(&self) -> String {
        let mut hash = Xxh3::new();
        for source in std::iter::once(&self.source).chain(self.lists.values()) {
            hash.update(source.text.as_bytes());
            hash.update(b"\0");
        }
        format!("{:012x}", hash.digest() >> 16)
    }
}
