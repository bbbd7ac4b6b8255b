//! One response of an origin's, as it is kept.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use http::header::{
    ACCEPT_ENCODING, ACCEPT_RANGES, AGE, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, COOKIE,
    DATE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::Asker;
use super::freshness::{self, Freshness};
use crate::fetch::remote::{names_client, tokens};
use crate::fetch::send::Described;
use crate::fetch::store::{self, Forms, Store};
use crate::message::conditions::{self, Validators};

/// What one field costs beside its text.
const FIELD: usize = 160;

#[derive(Debug, Clone)]
pub(in crate::fetch) struct Cached {
    pub(super) status: StatusCode,
    pub(super) fields: HeaderMap,
    pub(super) freshness: Freshness,
    /// The request's value of each field that Vary names. `None` where no other request can match.
    varied: Option<Vec<(HeaderName, Vec<u8>)>>,
    validators: Validators,
    pub(super) body: Bytes,
    pub(super) forms: Option<Arc<Forms>>,
}

impl Cached {
    /// The head of a response to `request`, which was `asked` for then.
    pub(super) fn new(
        status: StatusCode,
        sent: &HeaderMap,
        (request, asker): (&HeaderMap, Asker<'_>),
        asked: Instant,
    ) -> Self {
        // Each value would otherwise keep alive the whole buffer that it was read into.
        let copy = |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).ok();
        let mut fields: HeaderMap =
            sent.iter().filter_map(|(name, value)| Some((name.clone(), copy(value)?))).collect();
        let freshness = Freshness::new(&fields, asked);
        if let Ok(now) = httpdate::fmt_http_date(SystemTime::now()).try_into() {
            fields.entry(DATE).or_insert(now);
        }
        [AGE, ACCEPT_RANGES, CONTENT_LENGTH].iter().for_each(|name| _ = fields.remove(name));
        let varied = tokens(&fields, VARY).chain(asker.varies_on(&fields)).map(|name| {
            let name = HeaderName::from_bytes(name).ok();
            let name = name.filter(|name| name != "*" && !names_client(name.as_str()))?;
            Some((name.clone(), joined(request, name)))
        });
        let validators = Validators {
            etag: fields.get(ETAG).cloned().unwrap_or(HeaderValue::from_static("")),
            modified: freshness::date(&fields, LAST_MODIFIED),
            is_date_shared: false,
        };
        let varied = varied.collect();
        Self { status, fields, freshness, varied, validators, body: Bytes::new(), forms: None }
    }

    /// Whether the cache may keep it, now that `request` has fetched it.
    pub(super) fn is_storable(&self, request: &HeaderMap) -> bool {
        freshness::is_storable(self.status, &self.fields) && self.fits(request)
    }

    /// Whether it may answer a request for its URL.
    pub(super) fn fits(&self, request: &HeaderMap) -> bool {
        let is_same =
            |(name, value): &(HeaderName, Vec<u8>)| joined(request, name.clone()) == *value;
        self.varied.as_ref().is_some_and(|varied| varied.iter().all(is_same))
            && (self.freshness.is_public || !request.contains_key(COOKIE))
    }

    pub(super) fn varies_on(&self, name: &[u8]) -> bool {
        self.varied.iter().flatten().any(|it| name.eq_ignore_ascii_case(it.0.as_ref()))
    }

    /// While the origin is down. `unstated` is the site's lifetime for a response with none.
    pub(super) fn may_stand_in(&self, unstated: Duration) -> bool {
        matches!(self.status.as_u16(), ..400 | 404 | 410) && self.freshness.may_stand_in(unstated)
    }

    /// Whether a 304 with these fields is about this response (RFC 9111 4.3.4).
    pub(super) fn is_meant_by(&self, news: &HeaderMap) -> bool {
        let [own, theirs] =
            [&self.fields, news].map(|it| Some(conditions::opaque(it.get(ETAG)?.as_bytes())));
        own.zip(theirs).is_none_or(|(own, theirs)| own == theirs)
    }

    /// Whether the two answer the same requests, but for their cookies.
    pub(super) fn is_rival(&self, other: &Self) -> bool {
        self.varied == other.varied
    }

    /// Adds the body. `last` is the response that this one replaces.
    pub(super) fn with_body(
        mut self,
        body: Bytes,
        last: Option<&Self>,
        store: &Store,
        compresses: bool,
    ) -> Self {
        self.body = body;
        if compresses {
            self.unpack(store);
            self.forms = Forms::if_worthwhile(&self.body, &self.fields, &self.validators.etag);
        }
        // An origin with no validators sends the same bytes again, and what was packed still holds.
        let is_same = |last: &&Self| {
            (&last.body, &last.validators.etag) == (&self.body, &self.validators.etag)
                && last.forms.is_some() == self.forms.is_some()
        };
        if let Some(last) = last.filter(is_same) {
            (self.body, self.forms) = (last.body.clone(), last.forms.clone());
        }
        self.settle_codings()
    }

    /// This response, as a 304 for `request` brings it up to date (RFC 9111 3.2).
    pub(super) fn renewed(
        &self,
        news: &HeaderMap,
        request: (&HeaderMap, Asker<'_>),
        asked: Instant,
    ) -> Self {
        let mut fields = self.fields.clone();
        fields.remove(DATE);
        let mut news = news.clone();
        // These describe the bytes that are kept.
        news.retain(|name, _| ![CONTENT_ENCODING, CONTENT_RANGE, ETAG].contains(name));
        fields.extend(news);
        let forms = self.forms.clone().filter(|_| store::may_be_packed(&fields));
        let mut renewed = Self::new(self.status, &fields, request, asked);
        renewed.validators.etag = self.validators.etag.clone();
        Self { body: self.body.clone(), forms, ..renewed }.settle_codings()
    }

    /// Makes a request ask whether this response still holds, in place of the client's own copy.
    pub(super) fn revalidate(&self, request: &mut HeaderMap) {
        for (condition, validator) in [(IF_NONE_MATCH, ETAG), (IF_MODIFIED_SINCE, LAST_MODIFIED)] {
            request.remove(&condition);
            let value = self.fields.get(validator).filter(|_| self.status == StatusCode::OK);
            request.extend(value.map(|value| (condition, value.clone())));
        }
    }

    pub(super) fn described(&self) -> Described<'_> {
        Described { status: self.status, fields: &self.fields, validators: &self.validators }
    }

    pub(in crate::fetch) fn weight(&self) -> usize {
        let fields = self.fields.iter().map(|(name, it)| FIELD + name.as_str().len() + it.len());
        let varied = self.varied.iter().flatten().map(|(_, value)| FIELD + value.len());
        let forms = self.forms.iter().map(|forms| forms.weight());
        self.body.len() + fields.chain(varied).chain(forms).sum::<usize>()
    }

    /// Text that the origin gzipped is kept plain, so that one copy serves every client, and brotli.
    fn unpack(&mut self, store: &Store) {
        if !self.fields.get_all(CONTENT_ENCODING).iter().eq(["gzip"])
            || !store::may_be_packed(&self.fields)
        {
            return;
        }
        let mut plain = Vec::new();
        let unpacked = flate2::read::MultiGzDecoder::new(&self.body[..])
            .take(store.too_large())
            .read_to_end(&mut plain);
        if unpacked.is_ok_and(|length| store.takes(length as u64) && store.has_room(length)) {
            self.body = store.hold(plain);
            self.fields.remove(CONTENT_ENCODING);
            self.validators.etag = conditions::weak(&self.validators.etag, "");
        }
    }

    /// A plain body suits any Accept-Encoding, if it is packed here or the origin would not pack it.
    fn settle_codings(mut self) -> Self {
        let is_packed_here = self.forms.is_some();
        if is_packed_here
            && !tokens(&self.fields, VARY)
                .any(|it| it.eq_ignore_ascii_case(ACCEPT_ENCODING.as_ref()))
        {
            self.fields.append(VARY, HeaderValue::from_static("Accept-Encoding"));
        }
        let is_plain = !self.fields.contains_key(CONTENT_ENCODING);
        self.varied.iter_mut().for_each(|varied| {
            varied.retain(|(name, asked)| {
                let took_gzip = || memchr::memmem::find(asked, b"gzip").is_some();
                !(name == ACCEPT_ENCODING && is_plain && (is_packed_here || took_gzip()))
            })
        });
        self
    }
}

/// A field's lines as one. An empty line and none at all differ.
fn joined(fields: &HeaderMap, name: HeaderName) -> Vec<u8> {
    let lines = fields.get_all(name).into_iter();
    lines.flat_map(|line| [line.as_bytes(), b", "]).flatten().copied().collect()
}
