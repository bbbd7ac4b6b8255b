//! Reads a sitemap: XML, an index, a feed or plain text.

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

/// The protocol's limits for one file (sitemaps.org).
pub(crate) const LARGEST_FILE: usize = 50 << 20;
const MOST_ENTRIES: usize = 50_000;

#[derive(Debug, Default)]
pub(crate) struct Sitemap {
    pub(crate) is_index: bool,
    pub(crate) entries: Vec<String>,
    /// What ended the reading early.
    pub(crate) fault: Option<String>,
}

impl Sitemap {
    /// `None` for text that is no sitemap at all.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut sitemap = Self::default();
        if text.starts_with('<') {
            match sitemap.read_xml(text) {
                Ok(is_sitemap) => is_sitemap.then_some(())?,
                Err(error) => sitemap.fault = Some(format!("its XML is broken: {error}")),
            }
        } else {
            let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
            sitemap.entries = lines.take(MOST_ENTRIES + 1).map(str::to_owned).collect();
            sitemap.entries.iter().find(|line| line.contains("://"))?;
        }
        if sitemap.entries.len() > MOST_ENTRIES {
            sitemap.fault = Some("it lists more than the protocol's limit of 50,000 URLs".into());
        }
        Some(sitemap)
    }

    /// Returns whether the root element is a sitemap's.
    fn read_xml(&mut self, text: &str) -> Result<bool, quick_xml::Error> {
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        // Only a URL at its own place counts: `<image:loc>` is not a page.
        let mut path: Vec<String> = Vec::new();
        while self.entries.len() <= MOST_ENTRIES {
            let element = match reader.read_event()? {
                Event::Start(element) => element,
                Event::End(_) => {
                    path.pop();
                    continue;
                }
                Event::Eof => match path.pop() {
                    Some(open) => {
                        return Err(quick_xml::errors::IllFormedError::MissingEndTag(open).into());
                    }
                    None => break,
                },
                _ => continue,
            };
            path.push(element.local_name().as_ref().to_owned());
            match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["sitemapindex"] => self.is_index = true,
                ["urlset" | "rss" | "feed"] | [_, "url" | "sitemap" | "channel" | "entry"] => {}
                ["rss", _, "item"] => {}
                [_] => return Ok(false),
                ["urlset" | "sitemapindex", _, "loc"] | ["rss", _, _, "link"] => {
                    let entry = read_text(&reader.read_text(element.name())?)?;
                    self.entries.extend(Some(entry).filter(|it| !it.is_empty()));
                    path.pop();
                }
                ["feed", "entry", "link"] => self.entries.extend(atom_link(&element)?),
                _ => {
                    reader.read_to_end(element.name())?;
                    path.pop();
                }
            }
        }
        Ok(true)
    }
}

/// An element's text, which may be in a CDATA section.
fn read_text(content: &str) -> Result<String, quick_xml::Error> {
    let content = content.trim();
    Ok(match content.strip_prefix("<![CDATA[").and_then(|it| it.strip_suffix("]]>")) {
        Some(literal) => literal.trim().to_owned(),
        None => quick_xml::escape::unescape(content)?.into_owned(),
    })
}

/// The entry's own page, which a link with no `rel` is too (RFC 4287 4.2.7.2).
fn atom_link(link: &BytesStart<'_>) -> Result<Option<String>, quick_xml::Error> {
    let is_page = link.try_get_attribute("rel")?.is_none_or(|rel| rel.value == "alternate");
    link.try_get_attribute("href")?
        .filter(|_| is_page)
        .map(|href| read_text(&href.value))
        .transpose()
}
