//! The outcome of an audit: findings, gathered by cause.

use serde::Serialize;
use url::Url;

use super::Expected;
use super::crawl::Crawl;
use super::fix::{self, Remedy};
use super::kind::{Kind, Severity};
use super::robots::Ban;
use super::rows::{self, Access, Row};
use super::sections::{self, Section};
use crate::config::diagnostic::shorten;

/// How many of a cause's URLs the terminal shows.
pub(crate) const EXAMPLES: usize = 5;

/// One fault at one URL. Its text is safe to print, whatever the site said.
#[derive(Debug, Clone)]
pub(crate) struct Finding {
    pub(super) kind: Kind,
    pub(crate) url: Url,
    /// The same for all URLs with this fault.
    pub(super) cause: String,
    /// What is particular to this URL. May be empty.
    pub(crate) detail: String,
    pub(super) remedy: Remedy,
}

/// The findings that one fix would clear.
#[derive(Debug, Serialize)]
pub(crate) struct Cause {
    pub(crate) kind: Kind,
    pub(crate) severity: Severity,
    pub(crate) message: String,
    pub(crate) why: &'static str,
    pub(crate) fix: &'static str,
    /// TOML, where a policy can help.
    pub(crate) policy_lines: Option<String>,
    #[serde(rename = "count", serialize_with = "length")]
    pub(crate) findings: Vec<Finding>,
}

#[derive(Debug)]
pub(crate) struct AuditReport<'a> {
    pub(crate) url: Url,
    pub(crate) rows: Vec<Row<'a>>,
    pub(super) ai_access: Vec<Access>,
    pub(crate) is_complete: bool,
    /// The gravest first.
    pub(crate) causes: Vec<Cause>,
    pub(super) sections: Vec<Section>,
}

impl Finding {
    pub(super) fn new(kind: Kind, url: &Url, cause: impl AsRef<str>) -> Self {
        let is_about_robots = matches!(kind, Kind::RobotsUnreachable);
        let remedy = if is_about_robots { Remedy::ServeRobots } else { Remedy::None };
        Self {
            kind,
            url: url.clone(),
            cause: shorten(cause.as_ref()),
            detail: String::new(),
            remedy,
        }
    }

    pub(super) fn detail(self, detail: impl AsRef<str>) -> Self {
        Self { detail: shorten(detail.as_ref()), ..self }
    }

    pub(super) fn holders(self, pages: &[std::rc::Rc<str>]) -> Self {
        Self { detail: format!("linked from {}", pages.join(", ")), ..self }
    }

    pub(super) fn remedy(self, remedy: Remedy) -> Self {
        Self { remedy, ..self }
    }

    pub(super) fn lifting(self, bans: impl Iterator<Item = Ban>) -> Self {
        self.remedy(Remedy::Lift(bans.collect()))
    }
}

impl<'a> AuditReport<'a> {
    pub(crate) fn new(crawl: &'a Crawl, expected: Option<Expected<'_>>, ignored: &[Kind]) -> Self {
        let rows = rows::of(crawl);
        let sections = sections::of(&rows);
        let mut findings = crawl.findings(sections.first());
        let is_complete = findings.iter().all(|it| it.kind != Kind::CrawlIncomplete);
        if let Some(expected) = expected {
            findings.retain(|it| it.kind != Kind::HomeHidden || !expected.hides_home());
            let is_accepted = |url: &Url| {
                crawl.pages.get(url).is_some_and(|page| expected.accepts_blocked(url, page))
            };
            findings.retain(|it| it.kind != Kind::NoindexBlocked || !is_accepted(&it.url));
            findings.extend(expected.findings(crawl));
            findings = findings.into_iter().map(|it| it.fitted_to(expected)).collect();
        }
        findings.retain(|finding| !ignored.contains(&finding.kind));
        findings.sort_by(|a, b| (a.kind, &a.cause, &a.url).cmp(&(b.kind, &b.cause, &b.url)));
        findings.dedup_by(|a, b| (&a.cause, &a.url, &a.detail) == (&b.cause, &b.url, &b.detail));
        let groups = findings.chunk_by(|a, b| (a.kind, &a.cause) == (b.kind, &b.cause));
        Self {
            url: crawl.start.clone(),
            ai_access: rows::ai_access(crawl),
            rows,
            is_complete,
            causes: groups.map(|group| Cause::new(group, expected)).collect(),
            sections,
        }
    }

    /// How many causes are this grave.
    pub(crate) fn count(&self, severity: Severity) -> usize {
        self.causes.iter().filter(|cause| cause.severity == severity).count()
    }

    /// All pages together.
    pub(crate) fn pages(&self) -> Section {
        Section::sum("", &self.sections)
    }

    pub(crate) fn json(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Json<'a, F> {
            url: &'a str,
            urls_fetched: usize,
            complete: bool,
            findings: Vec<F>,
            causes: &'a [Cause],
            sections: &'a [Section],
            urls: &'a [Row<'a>],
        }
        Json {
            url: self.url.as_str(),
            urls_fetched: self.rows.len(),
            complete: self.is_complete,
            findings: self.causes.iter().flat_map(|cause| &cause.findings).collect(),
            causes: &self.causes,
            sections: &self.sections,
            urls: &self.rows,
        }
    }
}

impl Serialize for Finding {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { kind, url, cause, detail, .. } = self;
        let message = if detail.is_empty() { cause.clone() } else { format!("{cause} ({detail})") };
        serde_json::json!({"kind": kind, "severity": kind.severity(), "url": url.as_str(), "message": message})
            .serialize(serializer)
    }
}

impl Cause {
    /// `findings` is not empty.
    fn new(findings: &[Finding], expected: Option<Expected<'_>>) -> Self {
        let Finding { kind, cause, .. } = &findings[0];
        let (why, fix) = kind.explanation();
        Self {
            kind: *kind,
            severity: kind.severity(),
            message: cause.clone(),
            why,
            fix,
            policy_lines: fix::lines(findings, expected),
            findings: findings.to_vec(),
        }
    }
}

fn length<S: serde::Serializer>(findings: &[Finding], serializer: S) -> Result<S::Ok, S::Error> {
    findings.len().serialize(serializer)
}
