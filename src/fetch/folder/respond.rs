//! A file that was found, as a response: plain, as its packed twin, or packed here.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use headers::{ContentRange, HeaderMapExt};
use http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG,
    LAST_MODIFIED, RANGE, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use super::body::{Content, FileBody};
use super::{Entry, Folder, Found, MOMENTS_A_SECOND, SiteFile, validators};
use crate::fetch::store::Coding;
use crate::fetch::{Body, Failure};
use crate::message::conditions::{self, Selection, Validators};
use crate::message::{self, fields};
use crate::pattern::path::PACKINGS;

/// How far a file may be packed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Packing {
    None,
    /// Only a twin that is in the folder is sent.
    Twins,
    Any,
}

/// One form of a file.
struct Sent {
    content: Content,
    length: u64,
    coding: Option<&'static str>,
    /// `None` for the file's own.
    etag: Option<HeaderValue>,
}

impl Folder {
    pub(crate) async fn serve(
        &self,
        found: Found,
        request: &Parts,
        packing: Packing,
    ) -> Result<Response<Body>, Failure> {
        let (stored, status) = (std::sync::Arc::clone(&found.page.file.stored), found.page.status);
        let wants_plain = request.headers.contains_key(RANGE)
            || fields::forbids_transforming(request.headers.get_all(CACHE_CONTROL));
        // Its bytes are gzip, and its type is that of what they hold.
        let own_coding = found.page.name.ends_with(b".svgz").then_some("gzip");
        let packing = if wants_plain || own_coding.is_some() { Packing::None } else { packing };
        let weights = if packing == Packing::None {
            [0; 3]
        } else {
            message::weights(&request.headers, PACKINGS.map(|it| it.0))
        };
        let [brotli, _, gzip] = weights;
        let forms =
            stored.forms.as_ref().filter(|_| packing == Packing::Any && brotli.max(gzip) > 0);
        let mut sent = self.twin(&found, weights)?;
        if let Some((forms, etags)) = forms.filter(|_| sent.is_none()) {
            let (coding, name) =
                if brotli >= gzip { (Coding::Brotli, "br") } else { (Coding::Gzip, "gzip") };
            let etag = &etags[coding as usize];
            let is_held = || {
                let validators = Validators { etag: etag.clone(), ..stored.validators };
                status == StatusCode::OK
                    && matches!(
                        conditions::select(request, &validators, None),
                        Selection::NotModified
                    )
            };
            let bytes = match forms.ready(coding, &self.store) {
                None if is_held() => Some(Bytes::new()),
                None => {
                    Box::pin(forms.make(coding, &self.store, self.key(&found.page.name).into_vec()))
                        .await
                }
                ready => ready,
            };
            sent = bytes.map(|it| Sent {
                length: it.len() as u64,
                content: Content::Memory(it),
                coding: Some(name),
                etag: Some(etag.clone()),
            });
        }
        let sent = sent.unwrap_or_else(|| Sent::of(found.page.file, own_coding, None));

        let mut fields = HeaderMap::with_capacity(12);
        let (mut status, mut range) = (status, 0..sent.length);
        // An error page has no validators and no ranges.
        if status == StatusCode::OK {
            let etag = sent.etag.unwrap_or_else(|| stored.validators.etag.clone());
            let validators = Validators { etag, ..stored.validators };
            match conditions::select(request, &validators, Some(sent.length)) {
                Selection::Refused(refusal) => return Ok(refusal.map(Body::Memory)),
                Selection::Whole => {}
                Selection::NotModified => (status, range) = (StatusCode::NOT_MODIFIED, 0..0),
                Selection::Part(part) => {
                    ContentRange::bytes(part.clone(), sent.length)
                        .into_iter()
                        .for_each(|it| fields.typed_insert(it));
                    (status, range) = (StatusCode::PARTIAL_CONTENT, part);
                }
            }
            fields.insert(ETAG, validators.etag);
            fields.extend(stored.last_modified.clone().map(|date| (LAST_MODIFIED, date)));
            if status.is_success() && sent.coding == own_coding {
                fields.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
            }
        }
        fields.insert(VARY, HeaderValue::from_static("Accept-Encoding"));
        // Browsers would otherwise guess a lifetime from its date, and miss the next deploy.
        if stored.content_type == "text/html" {
            fields.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        }
        if status != StatusCode::NOT_MODIFIED {
            fields.insert(CONTENT_TYPE, HeaderValue::from_static(stored.content_type));
            fields.insert(CONTENT_LENGTH, (range.end - range.start).into());
            fields.extend(
                sent.coding.map(|coding| (CONTENT_ENCODING, HeaderValue::from_static(coding))),
            );
        }
        let mut response = Response::new(Body::File(FileBody::new(sent.content, range)));
        (*response.status_mut(), *response.headers_mut()) = (status, fields);
        Ok(response)
    }

    /// The packed twin that the client likes best, unless it is older than its source.
    fn twin(
        &self,
        Found { page, root, moment }: &Found,
        weights: [u16; 3],
    ) -> Result<Option<Sent>, Failure> {
        let source = &page.file.stored;
        if weights == [0; 3]
            || moment.is_busy && moment.number < source.twinless_until.load(Relaxed)
        {
            return Ok(None);
        }
        let (mut best, mut has_any) = (None, false);
        for ((coding, ending), weight) in PACKINGS.into_iter().zip(weights) {
            let twin = match self.find(root, *moment, &[&page.name, ending.as_bytes()].concat()) {
                Ok(Entry::File(twin)) if !twin.stored.is_older_than(source) => twin,
                // One that may not be read is as good as none.
                Ok(_) | Err(Failure::Request(_)) => continue,
                Err(failure) => return Err(failure),
            };
            has_any = true;
            if weight > best.as_ref().map_or(0, |(best, _, _)| *best) {
                best = Some((weight, coding, twin));
            }
        }
        source
            .twinless_until
            .store(if has_any { 0 } else { moment.number + MOMENTS_A_SECOND }, Relaxed);
        Ok(best.map(|(_, coding, twin)| {
            let etag = validators::weak(&twin.stored.validators.etag, "");
            Sent::of(twin, Some(coding), Some(etag))
        }))
    }
}

impl Found {
    pub(crate) fn content_type(&self) -> &'static str {
        self.page.file.stored.content_type
    }
}

impl Sent {
    fn of(
        SiteFile { stored, content }: SiteFile,
        coding: Option<&'static str>,
        etag: Option<HeaderValue>,
    ) -> Self {
        Self { content, length: stored.length, coding, etag }
    }
}
