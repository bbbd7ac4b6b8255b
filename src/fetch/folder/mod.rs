//! A folder as an origin: which file a request means.
//!
//! Files are read on the worker's own thread, as nginx does by default. A static site lives in the
//! page cache, where a hand-off to another thread would cost more than the read.

mod file;
mod validators;

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use http::header::ACCEPT_ENCODING;
use http::request::Parts;
use http::{HeaderMap, Response, StatusCode};

pub(super) use self::file::FileBody;
use self::file::OpenFile;
use self::validators::Remembered;
use super::body::Body;
use super::descriptor::Descriptor;
use super::failure::Failure;
use crate::message::answer;
use crate::pattern::field;
use crate::pattern::path::{self, CleanPath, PACKINGS, join_target};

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

enum Entry {
    File(OpenFile),
    Folder,
    Missing,
}

impl Folder {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, opened: ArcSwapOption::empty(), validators: Remembered::new() }
    }

    /// Whether a name in the folder is never served: it has a dotfile or dot folder other than
    /// `.well-known`, or it is a hosting platform's settings, which may hold passwords.
    pub(crate) fn hides(name: &[u8]) -> bool {
        let plain = path::unpacked(name).unwrap_or(name);
        let mut parts = name.split(|&byte| byte == b'/');
        [&b"_headers"[..], b"_redirects"].iter().any(|it| plain.eq_ignore_ascii_case(it))
            || parts.any(|it| it.starts_with(b".") && it != b".well-known" || it.contains(&0))
    }

    pub(super) fn serve(
        &self,
        request: &Parts,
        path: &CleanPath,
    ) -> Result<Response<Body>, Failure> {
        let own = |response: Response<Bytes>| Ok(response.map(Body::Memory));
        if !answer::is_read(&request.method) {
            return own(answer::plain(StatusCode::METHOD_NOT_ALLOWED));
        }
        let root = &self.root().map_err(Failure::Unreadable)?.root;
        let is_index = path.as_bytes().ends_with(b"/");
        let name = [&path.as_bytes()[1..], if is_index { b"index.html" } else { b"" }].concat();
        let entry = if Self::hides(&name) { Entry::Missing } else { self.open(root, &name)? };
        match entry {
            Entry::File(mut found) => {
                let mut source = name.clone();
                // Its bytes are gzip, and its type is that of what they hold.
                found.coding = name.ends_with(b".svgz").then_some("gzip");
                let is_wanted = |it: &(&str, _)| accepts(&request.headers, it.0);
                for (coding, ending) in PACKINGS.into_iter().filter(is_wanted) {
                    let twin = [&name, ending.as_bytes()].concat();
                    if found.coding.is_none()
                        && let Entry::File(packed) = self.open(root, &twin)?
                    {
                        (found, source) = (OpenFile { coding: Some(coding), ..packed }, twin);
                    }
                }
                let validators = self.validators.of(&source, &found.file, &found.metadata);
                Ok(found.respond(&name, validators.map_err(Failure::Unreadable)?, request))
            }
            Entry::Folder if !is_index => own(add_slash(path, request)),
            Entry::Folder | Entry::Missing => match self.open(root, b"404.html")? {
                Entry::File(page) => Ok(page.respond_not_found()),
                _ => own(answer::plain(StatusCode::NOT_FOUND)),
            },
        }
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

fn add_slash(path: &CleanPath, request: &Parts) -> Response<Bytes> {
    let target = join_target(&(path.encoded() + "/"), request.uri.query());
    answer::redirect(StatusCode::MOVED_PERMANENTLY, &target)
}

fn accepts(fields: &HeaderMap, coding: &str) -> bool {
    fields.get_all(ACCEPT_ENCODING).iter().flat_map(|line| field::split(line.as_bytes(), b',')).any(
        |item| {
            let mut parts = field::split(item, b';');
            let is_zero = |weight: &[u8]| weight.iter().all(|byte| b"0.".contains(byte));
            parts.next().is_some_and(|name| name.eq_ignore_ascii_case(coding.as_bytes()))
                && !parts.filter_map(|part| field::parameter(part, "q")).any(is_zero)
        },
    )
}
