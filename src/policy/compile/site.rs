//! One `[site.NAME]` table: its hosts, its switches, and the entries below it.

use foldhash::HashMap;

use super::canonical;
use super::robots::RobotsCompiler;
use super::tag::TagCompiler;
use crate::config::code::Code;
use crate::config::file::{PolicyFile, SiteTable};
use crate::config::report::Report;
use crate::config::settings::base_url;
use crate::config::source::Cited;
use crate::config::value::{At, Text};
use crate::pattern::host::{HostPattern, HostTable};
use crate::pattern::mistake::Mistake;
use crate::pattern::path::{Address, LONGEST_TARGET};
use crate::policy::canonical::Canonicals;
use crate::policy::hosting::redirect::Redirects;
use crate::policy::ids::{BySite, SiteId};
use crate::policy::matcher::Matcher;
use crate::policy::outline::SiteOutline;
use crate::policy::{Policy, Site};

/// The table of hosts, the site that takes all others, and each site's outline with its hosts.
pub(super) fn hosts(
    file: &PolicyFile,
    report: &mut Report,
) -> (HostTable<SiteId>, Option<SiteId>, BySite<SiteOutline>) {
    let mut table = HostTable::default();
    let mut spans = HashMap::default();
    let mut catch_all: Option<At<SiteId>> = None;
    let mut outlines = BySite::new();
    for (name, site) in &file.site {
        let position = outlines.next_key();
        let mut outline = SiteOutline::default();
        for text in site.hosts.iter() {
            let Some(pattern) = report.parse(Code::BadHost, text, HostPattern::parse) else {
                continue;
            };
            outline.hosts.push(pattern.sample());
            let owner = table.insert(&pattern, position);
            let first = *spans.entry(pattern).or_insert(text.span);
            if owner != position {
                (report.error(
                    Code::HostInTwoSites,
                    text.span,
                    format!("the host `{text}` is in two sites"),
                ))
                .related(first, "first here")
                .help("remove it from one");
            }
        }
        match (site.hosts.span, catch_all) {
            (Some(span), _) if site.hosts.is_empty() => report
                .error(Code::EmptyList, span, "with an empty `hosts`, no request reaches this site")
                .help("list its names, or remove the key to take every other host"),
            (Some(_), _) => {}
            (None, None) => catch_all = Some(name.with(position)),
            (None, Some(first)) => report
                .missing(Code::HostInTwoSites, name.span, format!("site `{name}` lists no `hosts`, and only one site can take every other host"))
                .related(first.span, "this one does")
                .help("add `hosts` to one of them, or check that both names are spelt as meant"),
        }
        outlines.push(outline);
    }
    (table, catch_all.map(|site| site.value), outlines)
}

pub(super) fn compile(
    (name, table): (&Text, &SiteTable),
    outline: &mut SiteOutline,
    tags: &mut TagCompiler<'_>,
    robots: &mut RobotsCompiler<'_>,
    report: &mut Report,
) -> Site {
    let url = table.url.as_ref().map(|text| {
        report.parse(Code::BadUrl, text, base_url).map_or_else(
            // Stands in, so that each sitemap and canonical does not repeat the error.
            || "https://invalid".to_owned(),
            |url| url.as_str().trim_end_matches('/').to_owned(),
        )
    });
    for text in table.sitemaps.iter() {
        let absolute = |text| {
            let text = on_site(text, url.as_deref())?;
            let parsed = url::Url::parse(&text).ok().filter(|_| Address::parse(&text).is_some());
            parsed.map(String::from).ok_or_else(|| {
                Mistake::new(
                    format!("`{text}` is neither a path nor a URL"),
                    "start it with `/` or `https://`",
                )
            })
        };
        outline
            .sitemaps
            .extend(report.parse(Code::BadUrl, text, absolute).map(|url| text.with(url)));
    }
    let noindex = table.noindex.filter(|it| it.value);
    outline.rules = tags.add_entries(&table.tag, &table.header, &table.gone, noindex, report);
    outline.redirect_exceptions =
        table.redirect.iter().map(|it| tags.globs(&it.except, report)).collect();
    let redirect_to = table.redirect_to.as_ref().and_then(|text| {
        let to = report.parse(Code::BadUrl, text, base_url)?;
        Some((
            to.as_str().trim_end_matches('/').to_owned(),
            Cited::new(&tags.document.source, text.span),
        ))
    });
    let public_host = url.as_deref().and_then(Address::parse).and_then(|it| it.host);
    let canonicals = table
        .canonical
        .iter()
        .filter_map(|entry| canonical::compile(entry, url.as_deref(), tags, report));
    let (canonicals, canonical_outlines) = canonicals.unzip();
    outline.canonicals = canonical_outlines;
    let drops = |text: &str| match text.to_ascii_lowercase().as_str() {
        "keep" => Ok(false),
        "drop" => Ok(true),
        _ => Err(Mistake::unknown("choice", text, &["keep", "drop"])),
    };
    let drops_robots =
        table.origin_robots.as_ref().and_then(|text| report.parse(Code::BadValue, text, drops));
    let (robots, keeps_robots) = robots.for_site(name, table, drops_robots, outline, report);
    Site {
        name: name.as_str().into(),
        url,
        host: outline.hosts.first().cloned().or(public_host).unwrap_or_default(),
        redirect_to,
        redirects: Redirects::default(),
        must_index: Vec::new(),
        has_gone: !table.gone.is_empty(),
        limits: super::limit::compile(&table.limit, tags.document, report),
        robots,
        keeps_robots,
        joined: None,
        filters_sitemaps: table.filter_sitemaps,
        is_noindex: noindex.is_some(),
        drops_origin_tags: table
            .origin_tags
            .as_ref()
            .and_then(|text| report.parse(Code::BadValue, text, drops))
            == Some(true),
        redirect_https: table.redirect_https.is_some_and(|it| it.value),
        policy_etags: table.policy_etags.unwrap_or(true),
        matcher: Matcher::new(&tags.rules, &tags.outlines, &outline.rules),
        canonicals: Canonicals::new(canonicals, &outline.canonicals),
    }
}

/// Puts the site's `url` before a path, and leaves anything else as it is.
pub(super) fn on_site(text: &str, url: Option<&str>) -> Result<String, Mistake> {
    match url {
        _ if !text.starts_with('/') => Ok(text.to_owned()),
        Some(url) => Ok(format!("{url}{text}")),
        None => Err(Mistake::new(
            format!("`{text}` is a path, and crawlers need a whole URL here"),
            "add `url = \"https://example.org\"` to the site, or write the whole URL",
        )),
    }
}

pub(super) fn must_index(
    table: &SiteTable,
    site: SiteId,
    policy: &Policy,
    report: &mut Report,
) -> Vec<At<String>> {
    let page = |text: &str| {
        let page = page(text)?;
        policy.site_of(&page, Some(site))?;
        Ok(page.target)
    };
    table
        .must_index
        .iter()
        .filter_map(|text| Some(text.with(report.parse(Code::BadPage, text, page)?)))
        .collect()
}

/// One page, as `must_index` and a `paths_file` name it.
pub(super) fn page(text: &str) -> Result<Address, Mistake> {
    let refuse = |problem: &str, fix: &str| Mistake::new(format!("`{text}` {problem}"), fix);
    if text.len() > LONGEST_TARGET {
        return Err(refuse("is longer than any URL that is served", "remove it"));
    }
    if text.contains(char::is_control) || text.contains(" /") || text.contains(" http") {
        return Err(refuse(
            "is more than one page",
            "write one path or URL, with no other column or control character",
        ));
    }
    let last_column = text.rsplit_once([',', ';']).map(|(_, last)| last.trim());
    if last_column.is_some_and(|last| last.is_empty() || is_date(last)) {
        return Err(refuse(
            "reads like a row of a table",
            "put a header row such as `URL,Date` above a table; write a literal comma as `%2C`",
        ));
    }
    if text.contains(" #") {
        return Err(refuse(
            "could end in a comment or hold a `#`",
            "put a space after a comment's `#`; write a literal one as `%23`",
        ));
    }
    if text.starts_with("//") {
        return Err(refuse("could be a URL or a path", "start it with `https://` or with one `/`"));
    }
    if text.split('?').next().is_some_and(|path| path.contains('*')) {
        return Err(refuse(
            "is a glob, not one page",
            "globs go in a tag entry's `paths`; write a literal star as `%2A`",
        ));
    }
    Address::parse(text)
        .ok_or_else(|| refuse("is neither a path nor a URL", "start it with `/` or `https://`"))
}

/// Whether text starts with three numbers, as a date does in any order.
fn is_date(text: &str) -> bool {
    let day = text.split([' ', 'T']).next().unwrap_or(text);
    let numbers = day.split(['-', '/', '.']).map(|number| number.parse::<u16>().is_ok());
    numbers.eq([true; 3])
}

impl Policy {
    /// The site that the policy names a host for, in `hosts` or in `url`.
    pub(crate) fn own_site(&self, host: &str) -> Option<SiteId> {
        self.hosts.get(host).or(self.catch_all.filter(|&site| self.sites[site].host == host))
    }
    /// The site that a page is on, for a page named in `site` or, with `None`, under `all_sites`.
    pub(in crate::policy) fn site_of(
        &self,
        page: &Address,
        site: Option<SiteId>,
    ) -> Result<Option<SiteId>, Mistake> {
        let Some(host) = &page.host else { return Ok(site) };
        let is_public_host = |site: SiteId| {
            let url = self.sites[site].url.as_deref();
            url.map(|url| Address::parse(url).is_some_and(|url| url.host == page.host))
        };
        // A site that takes every host has only its `url` to tell its own pages from strangers'.
        let owner = self
            .hosts
            .get(host)
            .or(self.catch_all.filter(|&site| is_public_host(site) != Some(false)));
        match site {
            Some(site) if owner == Some(site) || is_public_host(site) == Some(true) => {
                Ok(Some(site))
            }
            None if owner.is_some() => Ok(owner),
            _ => Err(Mistake::new(
                format!("`{host}` is another host than this site's"),
                "remove the page, write it as a path, or add its host to `hosts`",
            )),
        }
    }
}
