//! What an operator can watch: messages, the access log, the metrics and the health check.

pub(super) mod access_log;
pub(super) mod admin;
pub(super) mod messages;
pub(super) mod metrics;
pub(super) mod status;
mod writer;
