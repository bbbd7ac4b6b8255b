//! What crawlers take from an HTML page: its meta tags, canonical, links and assets.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use encoding_rs::Encoding;
use lol_html::html_content::{Element, TextChunk, TextType};
use lol_html::{HandlerResult, HtmlRewriter, MemorySettings, Settings, doc_text, element, end_tag};

use crate::pattern::field;

/// The names that search engines document for a robots meta tag, besides `robots`.
const META_NAMES: [&str; 5] = ["googlebot", "googlebot-news", "bingbot", "yandex", "applebot"];
/// Any other element ends the head, as text does.
const IN_HEAD: [&str; 9] =
    ["html", "head", "base", "link", "meta", "noscript", "script", "style", "title"];
/// For the parser's stack of open elements, and the longest tag.
const MOST_MEMORY: usize = 16 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Link,
    /// A style or script, which the page needs to render.
    Asset,
    Image,
    /// The image that is shown where the page is shared.
    Preview,
    /// The page in another language.
    Alternate,
}

impl Role {
    /// The crawlers that a ban on such a URL hinders at the page that names it.
    pub(super) fn fetchers(self) -> &'static [&'static str] {
        match self {
            Self::Asset => &crate::robots::crawlers::SEARCH_ENGINES,
            Self::Preview => &["Twitterbot", "facebookexternalhit", "LinkedInBot", "Googlebot"],
            _ => &[],
        }
    }
}

/// Attribute values, with their entities decoded.
#[derive(Debug, Default)]
pub(super) struct Document {
    pub(super) base: Option<String>,
    /// Each robots meta tag, as the X-Robots-Tag line that says the same.
    pub(super) meta: Vec<String>,
    /// In the head.
    pub(super) canonicals: Vec<String>,
    pub(super) canonicals_in_body: Vec<String>,
    /// Where a meta refresh leads.
    pub(super) refresh: Option<String>,
    pub(super) references: Vec<(Role, String)>,
}

impl Document {
    /// `charset` is the Content-Type's.
    pub(super) fn parse(bytes: &[u8], charset: Option<&[u8]>) -> Self {
        let declared = charset.and_then(Encoding::for_label);
        let has_mark = Encoding::for_bom(bytes).is_some();
        let is_known = has_mark || declared.is_some();
        let text = is_known.then(|| declared.unwrap_or(encoding_rs::UTF_8).decode(bytes).0);
        let (bytes, document) =
            (text.as_deref().map_or(bytes, str::as_bytes), RefCell::new(Self::default()));
        read(
            bytes,
            is_known,
            "a, area, base, frame, iframe, img, link, meta, script",
            false,
            |element| {
                document.borrow_mut().add(element);
                Ok(())
            },
        );
        let mut document = document.into_inner();
        // Looking at every element is slow, so only the head is read again, and only if that matters.
        if !document.canonicals.is_empty() {
            let head = RefCell::new(Self::default());
            read(bytes, is_known, "*", true, |element| {
                match IN_HEAD.contains(&&*element.tag_name()) {
                    true => {
                        head.borrow_mut().add(element);
                        Ok(())
                    }
                    false => Err("the body begins".into()),
                }
            });
            document.canonicals_in_body =
                document.canonicals.split_off(head.into_inner().canonicals.len());
        }
        document
    }

    fn add(&mut self, element: &Element<'_, '_>) {
        let value = |name: &str| {
            Some(htmlize::unescape_attribute(element.get_attribute(name)?).into_owned())
        };
        let relations = element.get_attribute("rel").unwrap_or_default();
        let is = |relation: &str| {
            relations.split_ascii_whitespace().any(|it| it.eq_ignore_ascii_case(relation))
        };
        let (role, attribute) = match element.tag_name().as_str() {
            // Such links are often actions, like signing out, and crawlers leave them alone.
            "a" | "area" if is("nofollow") => return,
            "a" | "area" => (Role::Link, "href"),
            "frame" | "iframe" => (Role::Link, "src"),
            "img" => (Role::Image, "src"),
            "script" => (Role::Asset, "src"),
            "link" if is("stylesheet") || is("modulepreload") => (Role::Asset, "href"),
            "link" if is("canonical") => return self.canonicals.extend(value("href")),
            "link" if is("alternate") && element.has_attribute("hreflang") => {
                (Role::Alternate, "href")
            }
            "base" => return self.base = self.base.take().or_else(|| value("href")),
            "meta" if value("http-equiv").is_some_and(|it| it.eq_ignore_ascii_case("refresh")) => {
                return self.refresh =
                    self.refresh.take().or_else(|| refresh_target(&value("content")?));
            }
            "meta"
                if ["property", "name"]
                    .into_iter()
                    .filter_map(value)
                    .any(|it| it == "og:image" || it == "twitter:image") =>
            {
                (Role::Preview, "content")
            }
            "meta" => {
                return self.meta.extend(value("name").zip(value("content")).and_then(as_line));
            }
            _ => return,
        };
        let reference = value(attribute).filter(|it| !it.is_empty() && !it.starts_with('#'));
        self.references.extend(reference.map(|reference| (role, reference)));
    }
}

/// Shows `each` the elements that match, until it fails or, with `ends_at_text`, there is text. What
/// a `<template>` holds is no part of the page.
fn read(
    bytes: &[u8],
    is_utf8: bool,
    selector: &str,
    ends_at_text: bool,
    each: impl Fn(&Element<'_, '_>) -> HandlerResult,
) {
    let templates = Rc::new(Cell::new(0_usize));
    let mut settings = Settings::new()
        .with_strict(false)
        .with_adjust_charset_on_meta_tag(!is_utf8)
        .with_memory_settings(MemorySettings::new().with_max_allowed_memory_usage(MOST_MEMORY))
        .append_element_content_handler(element!("template", |element: &mut Element<'_, '_>| {
            let templates = Rc::clone(&templates);
            if element.can_have_content() {
                templates.update(|it| it + 1);
                element.on_end_tag(end_tag!(move |_| {
                    templates.update(|it| it - 1);
                    Ok(())
                }))?;
            }
            Ok(())
        }))
        .append_element_content_handler(element!(selector, |element: &mut Element<'_, '_>| {
            if templates.get() == 0 { each(element) } else { Ok(()) }
        }));
    if ends_at_text {
        settings = settings.append_document_content_handler(doc_text!(|text: &mut TextChunk<
            '_,
        >| {
            let is_shown =
                text.text_type() == TextType::Data && !text.as_str().trim_ascii().is_empty();
            if is_shown && templates.get() == 0 { Err("the body begins".into()) } else { Ok(()) }
        }));
    }
    // Past the memory limit, what has been read so far is the page.
    drop(HtmlRewriter::new(settings, |_: &[u8]| {}).write(bytes));
}

/// The URL in `0; url='/next'`.
pub(super) fn refresh_target(content: &str) -> Option<String> {
    /// After a longer wait it ends a session, and the page is there to be read.
    const MOST_SECONDS: u32 = 30;
    let content = content.trim_start();
    let (wait, rest) = content.split_at(content.find(|c: char| !c.is_ascii_digit())?);
    wait.parse().ok().filter(|seconds: &u32| *seconds <= MOST_SECONDS)?;
    let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || ".;, ".contains(c));
    let url = field::parameter(rest.as_bytes(), "url").map_or(rest.into(), String::from_utf8_lossy);
    Some(url.trim().trim_matches(['\'', '"']).to_owned()).filter(|url| !url.is_empty())
}

fn as_line((name, content): (String, String)) -> Option<String> {
    match name.trim().to_ascii_lowercase().as_str() {
        "robots" => Some(content),
        name => META_NAMES.contains(&name).then(|| format!("{name}: {content}")),
    }
}
