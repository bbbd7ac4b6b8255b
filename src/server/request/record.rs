//! Record: what became of a request, for the access log and the metrics.

use std::net::IpAddr;
use std::sync::Arc;

use http::header::{HOST, USER_AGENT};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode, Uri};
use smallvec::SmallVec;

use crate::policy::selected::AppliedRules;
use crate::robots::crawlers::Crawler;
use crate::server::Shared;
use crate::server::services::Route;
use crate::tags::X_ROBOTS_TAG;

/// It is written when it is dropped, unless the client left before there was a response.
pub(in crate::server) struct Record {
    pub(in crate::server) client: IpAddr,
    pub(in crate::server) crawler: Option<&'static Crawler>,
    /// Empty if no site has the host.
    pub(in crate::server) site: Arc<str>,
    pub(in crate::server) revision: Arc<str>,
    pub(in crate::server) method: Method,
    pub(in crate::server) uri: Uri,
    pub(in crate::server) host: Option<HeaderValue>,
    pub(in crate::server) user_agent: Option<HeaderValue>,
    status: Option<StatusCode>,
    /// The X-Robots-Tag lines that were sent.
    pub(in crate::server) tags: SmallVec<[HeaderValue; 2]>,
    pub(in crate::server) rules: AppliedRules,
    is_counted: bool,
    shared: &'static Shared,
}

impl Record {
    /// Copies what it needs now, as the head is rewritten for the origin.
    pub(super) fn begin(
        head: &Parts,
        client: IpAddr,
        crawler: Option<&'static Crawler>,
        route: &Route,
        shared: &'static Shared,
    ) -> Box<Self> {
        Box::new(Self {
            client,
            crawler,
            site: Arc::clone(&route.name),
            revision: Arc::clone(&route.revision),
            method: head.method.clone(),
            uri: head.uri.clone(),
            host: head.headers.get(HOST).cloned(),
            user_agent: head.headers.get(USER_AGENT).cloned(),
            status: None,
            tags: SmallVec::new(),
            rules: AppliedRules::default(),
            is_counted: route.server.listeners.admin.is_some(),
            shared,
        })
    }

    pub(super) fn add_response<B>(&mut self, response: &Response<B>, rules: AppliedRules) {
        (self.status, self.rules) = (Some(response.status()), rules);
        self.tags.extend(response.headers().get_all(X_ROBOTS_TAG).iter().cloned());
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let Some(status) = self.status else { return };
        if let Some(log) = &*self.shared.access_log.load() {
            log.write(self, status);
        }
        if self.is_counted {
            self.shared.metrics.count(self, status);
        }
    }
}
