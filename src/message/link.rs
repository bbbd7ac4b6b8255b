//! The canonical in a response's `Link` field (RFC 8288).

use http::header::LINK;
use http::{HeaderMap, HeaderValue};

use crate::pattern::field;

/// Replaces the origin's canonical with `url`, and keeps its other links.
pub(crate) fn set_canonical(fields: &mut HeaderMap, url: &str) {
    let mut lines: Vec<Vec<u8>> = Vec::new();
    for line in fields.get_all(LINK) {
        let kept: Vec<_> =
            field::split(line.as_bytes(), b',').filter_map(without_canonical).collect();
        lines.extend((!kept.is_empty()).then(|| kept.join(&b", "[..])));
    }
    lines.push(format!("<{url}>; rel=\"canonical\"").into_bytes());
    fields.remove(LINK);
    fields
        .extend(lines.iter().filter_map(|line| Some((LINK, HeaderValue::from_bytes(line).ok()?))));
}

/// The target of each canonical link, as written.
pub(crate) fn canonicals(fields: &HeaderMap) -> impl Iterator<Item = String> {
    let links = fields.get_all(LINK).iter().flat_map(|line| field::split(line.as_bytes(), b','));
    links.filter_map(canonical).map(|target| String::from_utf8_lossy(target).into_owned())
}

/// A line with its canonical's target replaced, or `None` if `map` changes none.
pub(crate) fn map_canonicals(
    line: &[u8],
    map: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> Option<Vec<u8>> {
    let mapped = |link: &[u8]| {
        let target = canonical(link)?;
        Some([b"<", &map(target)?[..], &link[target.len() + 1..]].concat())
    };
    field::split(line, b',').find_map(mapped)?;
    let links = field::split(line, b',').map(|link| mapped(link).unwrap_or_else(|| link.to_vec()));
    Some(links.collect::<Vec<_>>().join(&b", "[..]))
}

/// One link's target, if it is a canonical.
fn canonical(link: &[u8]) -> Option<&[u8]> {
    let target = field::split(link, b';').next()?.strip_prefix(b"<")?.strip_suffix(b">")?;
    (link.starts_with(b"<") && without_canonical(link).as_deref() != Some(link)).then_some(target)
}

/// One link with `canonical` taken out of its relations, or `None` if it had no other.
fn without_canonical(link: &[u8]) -> Option<Vec<u8>> {
    let is_canonical = |relation: &[u8]| relation.eq_ignore_ascii_case(b"canonical");
    let mut parts = Vec::new();
    let mut is_changed = false;
    for part in field::split(link, b';') {
        let relations =
            field::parameter(part, "rel").into_iter().flat_map(|list| field::split(list, b' '));
        let (canonical, others): (Vec<_>, Vec<_>) = relations.partition(|it| is_canonical(it));
        if canonical.is_empty() {
            parts.push(part.to_vec());
        } else if others.is_empty() {
            return None;
        } else {
            parts.push([b"rel=\"", &others.join(&b' ')[..], b"\""].concat());
            is_changed = true;
        }
    }
    Some(if is_changed { parts.join(&b"; "[..]) } else { link.to_vec() })
}
