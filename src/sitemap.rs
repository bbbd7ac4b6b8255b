//! Reads a sitemap: XML, an index, a feed or plain text. Takes entries out of an XML one.

use std::ops::Range;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

/// The protocol's limits for one file (sitemaps.org).
pub(crate) const LARGEST_FILE: usize = 50 << 20;
const MOST_ENTRIES: usize = 50_000;

#[derive(Debug, Default)]
pub(crate) struct Sitemap {
    pub(crate) is_index: bool,
    pub(crate) entries: Vec<String>,
    /// Each `<url>` that has a `<loc>`: the position of that in `entries`, and its own place in the text.
    pub(crate) elements: Vec<(usize, Range<usize>)>,
    /// The targets of its hreflang links, if they were asked for.
    pub(crate) alternates: Option<Vec<String>>,
    pub(crate) lacks_namespace: bool,
    /// What ended the reading early.
    pub(crate) fault: Option<String>,
}

/// Whether the start of a file shows an XML sitemap's or index's root element.
pub(crate) fn starts_as_one(start: &[u8]) -> bool {
    let mut reader = Reader::from_reader(start);
    let mut events =
        std::iter::from_fn(|| reader.read_event().ok().filter(|event| *event != Event::Eof));
    let root =
        events.find_map(|event| if let Event::Start(root) = event { Some(root) } else { None });
    root.is_some_and(|root| matches!(root.local_name().as_ref(), "urlset" | "sitemapindex"))
}

/// An XML sitemap with only the entries that `keeps` accepts, and all else as it was. `None` if
/// none is taken out, as of an index, whose entries go to `found_child`.
pub(crate) fn retain(
    text: &str,
    keeps: impl Fn(&str) -> bool,
    found_child: impl Fn(&str),
) -> Result<Option<Vec<u8>>, String> {
    let xml = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let sitemap = Sitemap::parse(xml).ok_or("it is something else than a sitemap")?;
    sitemap.fault.map_or(Ok(()), Err)?;
    sitemap.entries.iter().filter(|_| sitemap.is_index).for_each(|child| found_child(child));
    let (mut kept, mut done, offset) = (Vec::new(), 0, text.len() - xml.len());
    for (_, place) in sitemap.elements.iter().filter(|(at, _)| !keeps(&sitemap.entries[*at])) {
        kept.reserve_exact(text.len() - kept.len());
        kept.extend_from_slice(text[done..offset + place.start].trim_end().as_bytes());
        done = offset + place.end;
    }
    kept.extend_from_slice(if done > 0 { &text.as_bytes()[done..] } else { &[] });
    Ok((done > 0).then_some(kept))
}

impl Sitemap {
    /// `None` for text that is no sitemap at all.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::read(Self::default(), text)
    }

    pub(crate) fn parse_with_alternates(text: &str) -> Option<Self> {
        Self::read(Self { alternates: Some(Vec::new()), ..Self::default() }, text)
    }

    fn read(mut sitemap: Self, text: &str) -> Option<Self> {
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
        // Where the open `<url>` starts, and how many entries came before it.
        let mut open = (0, 0);
        while self.entries.len() <= MOST_ENTRIES {
            let start = reader.buffer_position() as usize;
            let element = match reader.read_event()? {
                Event::Start(element) => element,
                Event::End(_) => {
                    if path == ["urlset", "url"] && self.entries.len() > open.1 {
                        self.elements.push((open.1, open.0..reader.buffer_position() as usize));
                    }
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
                [root @ ("urlset" | "sitemapindex")] => {
                    let mut values = element
                        .attributes()
                        .flatten()
                        .filter(|it| it.key.as_namespace_binding().is_some());
                    self.lacks_namespace =
                        !values.any(|it| it.value.contains("/schemas/sitemap/0."));
                    self.is_index = root == "sitemapindex";
                }
                ["urlset", "url", "link"] if let Some(alternates) = &mut self.alternates => {
                    alternates.extend(atom_link(&element)?)
                }
                ["urlset", "url"] => open = (start, self.entries.len()),
                ["rss" | "feed"] | [_, "url" | "sitemap" | "channel" | "entry"] => {}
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

/// The target of an alternate link, which one with no `rel` is too (RFC 4287 4.2.7.2).
fn atom_link(link: &BytesStart<'_>) -> Result<Option<String>, quick_xml::Error> {
    let is_page = link.try_get_attribute("rel")?.is_none_or(|rel| rel.value == "alternate");
    link.try_get_attribute("href")?
        .filter(|_| is_page)
        .map(|href| read_text(&href.value))
        .transpose()
}
