//! One request's way through a policy: what is settled before the origin is asked, and after.

use bytes::Bytes;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, HOST, IF_RANGE, LINK, RANGE, USER_AGENT};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use super::validators::{self, Marker};
use super::{answer, link};
use crate::pattern::media::Media;
use crate::policy::Policy;
use crate::policy::decision::{AppliedRules, Decision};
use crate::tags::X_ROBOTS_TAG;
use crate::tags::set::TagSet;

/// What must be remembered of a request to finish its response, under the same policy.
#[derive(Debug, Default)]
pub(crate) struct Exchange {
    decision: Decision,
    marker: Option<Marker>,
    /// The client holds the rest of the response, so a 206 may leave out its type.
    resumes: bool,
}

/// The host that a request is for. A target's own authority overrides Host (RFC 9112 3.2.2).
pub(crate) fn host(request: &Parts) -> &str {
    match request.uri.authority() {
        Some(authority) => authority.as_str(),
        None => request.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default(),
    }
}

impl Exchange {
    /// Decides the request and readies it for the origin. Returns crawlgate's own response as well
    /// where the origin is not to be asked.
    pub(crate) fn begin(
        policy: &Policy,
        site: usize,
        request: &mut Parts,
    ) -> (Self, Option<Response<Bytes>>) {
        let (path, query) = (request.uri.path(), request.uri.query());
        let decision = policy.decide(site, path, query);
        let site = &policy.sites[site];
        let mut exchange = Self { decision, marker: None, resumes: false };
        if exchange.decision.is_too_long {
            return (exchange, Some(answer::plain(StatusCode::URI_TOO_LONG)));
        }
        if exchange.decision.is_robots_txt {
            let answer = site
                .robots
                .as_ref()
                .map(|it| answer::robots_txt(it, &request.method, &mut request.headers));
            return (exchange, answer);
        }
        if let Some(robots) = &site.robots
            && let Some(agent) = request.headers.get(USER_AGENT)
            && robots.refuses(agent.as_bytes(), path, query)
        {
            return (exchange, Some(answer::plain(StatusCode::FORBIDDEN)));
        }
        if site.policy_etags && exchange.decision.could_apply() {
            exchange.marker = Some(Marker::new(exchange.decision.digest(policy)));
        }
        if answer::is_conditional(&request.headers) {
            let fields = &mut request.headers;
            if site.policy_etags {
                validators::translate(
                    fields,
                    answer::is_read(&request.method),
                    exchange.marker.as_mut(),
                );
            }
            if exchange.decision.depends_on_type(policy) {
                // The type of a multi-range response is multipart, which would hide the file's own.
                if fields
                    .get_all(RANGE)
                    .iter()
                    .enumerate()
                    .any(|(nth, line)| nth > 0 || line.as_bytes().contains(&b','))
                {
                    fields.remove(RANGE);
                    fields.remove(IF_RANGE);
                }
                exchange.resumes = fields.contains_key(IF_RANGE);
            }
        }
        (exchange, None)
    }

    /// Puts the policy's fields on a response, and returns the rules that applied.
    pub(crate) fn finish(
        &self,
        policy: &Policy,
        status: StatusCode,
        fields: &mut HeaderMap,
    ) -> AppliedRules {
        let decision = &self.decision;
        if !decision.could_apply() {
            return AppliedRules::default();
        }
        if let Some(marker) = &self.marker {
            marker.mark(status, fields);
        }
        if decision.drops_origin_tags {
            fields.remove(X_ROBOTS_TAG);
        }
        let is_unchanged = status == StatusCode::NOT_MODIFIED;
        if let Some(canonical) = &decision.canonical
            && (matches!(status, StatusCode::OK | StatusCode::PARTIAL_CONTENT)
                || is_unchanged && fields.contains_key(LINK))
        {
            link::set_canonical(fields, &canonical.url);
        }
        let depends_on_type = decision.depends_on_type(policy);
        let value = |name: HeaderName| fields.get(name).map_or(&[][..], HeaderValue::as_bytes);
        let media = (depends_on_type && status.is_success())
            .then(|| Media::new(value(CONTENT_TYPE), value(CONTENT_DISPOSITION), &decision.ending));
        let applied = decision.applied(policy, media.as_ref());
        let has_origin_tags = fields.contains_key(X_ROBOTS_TAG);
        // A cache replaces its stored field with this one (RFC 9111 3.2), so it is whole or absent.
        let is_partly_known = match status {
            StatusCode::NOT_MODIFIED => {
                depends_on_type || !has_origin_tags && !decision.drops_origin_tags
            }
            StatusCode::PARTIAL_CONTENT => {
                self.resumes
                    && !fields.contains_key(CONTENT_TYPE)
                    && applied.positions().count() < decision.selected().count()
            }
            _ => false,
        };
        if is_partly_known {
            fields.remove(X_ROBOTS_TAG);
            return AppliedRules::default();
        }
        if !applied.is_empty() {
            let origin = has_origin_tags.then(|| {
                let said = TagSet::from_lines(
                    fields
                        .get_all(X_ROBOTS_TAG)
                        .iter()
                        .map(|line| String::from_utf8_lossy(line.as_bytes())),
                );
                fields.remove(X_ROBOTS_TAG);
                said
            });
            for line in applied.lines(policy, origin) {
                fields.append(X_ROBOTS_TAG, line);
            }
        }
        applied
    }
}
