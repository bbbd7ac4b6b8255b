//! A folder as an origin: opens the files that a decision asks for, and answers with one.
//!
//! Files are read on the worker's own thread, as nginx does by default. A static site lives in the
//! page cache, where a hand-off to another thread would cost more than the read.

mod file;
mod validators;

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use http::request::Parts;
use http::{Response, StatusCode};

pub(super) use self::file::FileBody;
use self::file::OpenFile;
use self::validators::Remembered;
use super::body::Body;
use super::descriptor::Descriptor;
use super::failure::Failure;
use crate::message::accepts;
use crate::pattern::path::PACKINGS;
use crate::policy::hosting::lookup::{self, Page};

type Entry = lookup::Entry<OpenFile>;
/// Opens a name in the folder.
type Find<'a> = &'a dyn Fn(&[u8]) -> Result<Entry, Failure>;

#[derive(Debug)]
pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    /// What `path` led to last.
    opened: ArcSwapOption<Opened>,
    validators: Remembered,
}

#[derive(Debug)]
struct Opened {
    root: Dir,
    /// Its device and inode.
    identity: (u64, u64),
    _descriptor: Descriptor,
}

/// An open file, and the version of the folder that it is in.
pub(crate) struct Found(Page<OpenFile>, Arc<Opened>);

impl Folder {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, opened: ArcSwapOption::empty(), validators: Remembered::new() }
    }

    /// Lets `choose` pick a page from one version of the folder. If it looks up no name, the folder
    /// is not touched.
    pub(crate) fn look(
        &self,
        choose: impl FnOnce(Find<'_>) -> Result<Option<Page<OpenFile>>, Failure>,
    ) -> Result<Option<Found>, Failure> {
        let opened = OnceCell::new();
        let page = choose(&|name| {
            let opened = match opened.get() {
                Some(opened) => opened,
                None => {
                    self.root().map(|it| opened.get_or_init(|| it)).map_err(Failure::Unreadable)?
                }
            };
            self.open(&opened.root, name)
        })?;
        Ok(page.zip(opened.into_inner()).map(|(page, opened)| Found(page, opened)))
    }

    /// With `may_pack`, a precompressed twin is sent where the client takes it.
    pub(crate) fn serve(
        &self,
        Found(page, opened): Found,
        request: &Parts,
        may_pack: bool,
    ) -> Result<Response<Body>, Failure> {
        let Page { file: mut found, name, status } = page;
        if status != StatusCode::OK {
            return Ok(found.respond_as_error(status, &name));
        }
        // Its bytes are gzip, and its type is that of what they hold.
        found.coding = name.ends_with(b".svgz").then_some("gzip");
        let mut source = None;
        for (coding, ending) in
            PACKINGS.into_iter().filter(|it| may_pack && accepts(&request.headers, it.0))
        {
            let twin = [&name, ending.as_bytes()].concat();
            if found.coding.is_none()
                && let Entry::File(packed) = self.open(&opened.root, &twin)?
            {
                (found, source) = (OpenFile { coding: Some(coding), ..packed }, Some(twin));
            }
        }
        let validators =
            self.validators.of(source.as_ref().unwrap_or(&name), &found.file, &found.metadata);
        Ok(found.respond(&name, validators.map_err(Failure::Unreadable)?, request))
    }

    /// The path is looked up for each request, because a deploy may swap the symlink that it is.
    fn root(&self) -> io::Result<Arc<Opened>> {
        let identity = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
        let present = identity(self.path.metadata()?);
        if let Some(opened) = self.opened.load_full().filter(|opened| opened.identity == present) {
            return Ok(opened);
        }
        let folder =
            Dir::open_ambient_dir(&self.path, cap_std::ambient_authority())?.into_std_file();
        let (identity, root) = (identity(folder.metadata()?), Dir::from_std_file(folder));
        let opened = Arc::new(Opened { root, identity, _descriptor: Descriptor::new() });
        self.opened.store(Some(Arc::clone(&opened)));
        Ok(opened)
    }

    fn open(&self, root: &Dir, name: &[u8]) -> Result<Entry, Failure> {
        let name = Path::new(OsStr::from_bytes(name));
        let mut options = OpenOptions::new();
        // Opening a named pipe would otherwise wait for a writer.
        options.read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed());
        let opened = root.open_with(name, &options).or_else(|error| match error.raw_os_error() {
            // cap-std refuses every absolute symlink, though one may lead back inside.
            None => root.open_with(self.resolve(name)?, &options),
            Some(_) => Err(error),
        });
        let found = opened.and_then(|file| OpenFile::new(file.into_std()));
        match found {
            Ok(found) if found.metadata.is_file() => Ok(Entry::File(found)),
            Ok(found) if found.metadata.is_dir() => Ok(Entry::Folder),
            Ok(_) => Ok(Entry::Missing),
            Err(error) => match rustix::io::Errno::from_io_error(&error) {
                Some(rustix::io::Errno::LOOP | rustix::io::Errno::NXIO) | None => {
                    Ok(Entry::Missing)
                }
                _ if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
                ) =>
                {
                    Ok(Entry::Missing)
                }
                _ if error.kind() == ErrorKind::PermissionDenied => {
                    Err(Failure::Request(StatusCode::FORBIDDEN))
                }
                _ => Err(Failure::Unreadable(error)),
            },
        }
    }

    /// Where `name` really is, relative to the folder. An error if that is outside it.
    fn resolve(&self, name: &Path) -> io::Result<PathBuf> {
        let real = self.path.join(name).canonicalize()?;
        let inside = real.strip_prefix(self.path.canonicalize()?).map_err(io::Error::other)?;
        Ok(Path::new(".").join(inside))
    }
}
