//! The `[[redirects]]` and `[[headers]]` of a netlify.toml, as the lines of the two plain files.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Spanned, Value};

use super::headers::{Block, Field, is_url};
use super::redirects::Line;
use crate::config::source::Source;

#[derive(Debug, Deserialize)]
pub(crate) struct NetlifyToml {
    #[serde(default)]
    redirects: Vec<Spanned<Redirect>>,
    #[serde(default)]
    headers: Vec<Spanned<Headers>>,
}

/// The aliases are older names that Netlify still reads.
#[derive(Debug, Deserialize)]
struct Redirect {
    #[serde(alias = "origin")]
    from: String,
    #[serde(alias = "destination")]
    to: Option<String>,
    status: Option<u16>,
    #[serde(default)]
    force: bool,
    #[serde(default, alias = "params", alias = "parameters")]
    query: BTreeMap<String, String>,
    #[serde(default)]
    conditions: toml::Table,
}

#[derive(Debug, Deserialize)]
struct Headers {
    #[serde(rename = "for", deserialize_with = "rooted")]
    route: String,
    #[serde(default)]
    values: BTreeMap<Spanned<String>, OneLine>,
}

/// A `for` is often written with no first slash, as in `*.html`.
fn rooted<'de, D: serde::Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    let route = String::deserialize(input)?;
    Ok(if route.starts_with('/') || is_url(&route) { route } else { format!("/{route}") })
}

/// A header's value, which may be written as a list or over several lines.
#[derive(Debug, Deserialize)]
#[serde(from = "Value")]
struct OneLine(String);

impl From<Value> for OneLine {
    fn from(value: Value) -> Self {
        Self(match value {
            Value::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
            Value::Array(items) => {
                items.into_iter().map(|it| Self::from(it).0).collect::<Vec<_>>().join(", ")
            }
            other => other.to_string(),
        })
    }
}

impl NetlifyToml {
    /// Each with the number of its first line in `source`.
    pub(crate) fn redirects(&self, source: &Source) -> Vec<(usize, Line<'_>)> {
        let lines = self.redirects.iter().map(|table| {
            let Redirect { from, to, status, force, query, conditions } = table.get_ref();
            let line = Line {
                from,
                query: query.iter().map(|(name, value)| (&**name, &**value)).collect(),
                to: to.as_deref(),
                status: *status,
                is_forced: *force,
                conditions: conditions.keys().map(String::as_str).collect(),
            };
            (source.line(table.span().start), line)
        });
        lines.collect()
    }

    pub(crate) fn headers(&self, source: &Source) -> Vec<Block<'_>> {
        let blocks = self.headers.iter().map(|table| {
            let Headers { route, values } = table.get_ref();
            let fields = values.iter().map(|(name, OneLine(value))| Field {
                line: source.line(name.span().start),
                name: name.get_ref().trim(),
                value: Some(value),
            });
            Block { line: source.line(table.span().start), route, fields: fields.collect() }
        });
        blocks.collect()
    }
}
