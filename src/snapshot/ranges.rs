//! The lists in `[server.crawler_ranges]`. A file is read with the policy.

use std::sync::Arc;

use foldhash::HashMap;

use crate::config::code::Code;
use crate::config::files::Files;
use crate::config::report::Report;
use crate::config::settings::{RangesAt, ServerSettings};
use crate::ranges::{LARGEST_FILE_MIB, Origin, RangeList};

pub(crate) fn given_ranges(
    server: &ServerSettings,
    files: &Files,
    report: &mut Report,
) -> HashMap<&'static str, Origin> {
    let origins = server.crawler_ranges.iter().filter_map(|(&name, place)| {
        let path = match &place.value {
            RangesAt::Url(url) => return Some((name, Origin::Url(url.clone()))),
            RangesAt::File(path) => path,
        };
        let read = files.read(path, LARGEST_FILE_MIB).map_err(|error| error.to_string());
        let list =
            read.and_then(|source| RangeList::parse(source.text.as_bytes())).map_err(|cause| {
                (report.error(
                    Code::UnreadableList,
                    place.span,
                    format!("cannot use `{}`: {cause}", path.display()),
                ))
                .help("it should read like `{\"prefixes\": [{\"ipv4Prefix\": \"192.0.2.0/24\"}]}`");
            });
        Some((name, Origin::File(Arc::new(list.ok()?))))
    });
    origins.collect()
}
