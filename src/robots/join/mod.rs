//! Joins a site's own robots.txt with a policy's.
//!
//! A crawler that the policy tells nothing new keeps its lines as they are. Any other gets a group
//! written for it, with the rules of both sources.

mod rules;
mod site;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use self::rules::{From, Line};
use self::site::{Edits, SiteFile};
use super::LARGEST_FILE;
use super::crawlers::{self, SEARCH_ENGINES};
use super::file::{Group, RobotsTxt};
use super::parse::Key;
use super::rules::{Rule, Rules};

/// Each is some 100 ns at most. Real files take a few thousand.
const MOST_STEPS: usize = 2_000_000;

/// What a policy says of robots.txt.
pub(crate) struct Additions<'a, S> {
    pub(crate) file: Option<&'a RobotsTxt<S>>,
    /// Paths and queries that no ban of the site's may hide from a search engine.
    pub(crate) must_index: &'a [String],
    pub(crate) drops_sitemaps: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Joined {
    /// `None` where the site's file needs no change.
    pub(crate) text: Option<Vec<u8>>,
    pub(crate) lifted: Vec<Lifted>,
    /// How the result falls short, if it does.
    pub(crate) fault: Option<&'static str>,
}

/// A ban of the site's that one search engine is not given.
#[derive(Debug)]
pub(crate) struct Lifted {
    pub(crate) crawler: &'static str,
    pub(crate) page: String,
    /// With its line in the site's file.
    pub(crate) ban: Rule<usize>,
}

#[derive(Debug, thiserror::Error)]
#[error("it has too many groups over too many rules to be joined with the policy")]
pub(crate) struct TooComplex;

/// All that decides a crawler's rules: its runs in the site's file, its group in the policy, and
/// the lines of the bans that are lifted for it.
type Sources<'a> = (&'a [usize], Option<usize>, Vec<usize>);

struct Reading {
    rules: Arc<Rules<From>>,
    lines: Vec<String>,
    /// The site's lines are all that it needs.
    is_sites: bool,
    /// `rules` are only those that it needs beside the site's lines.
    is_partial: bool,
}

/// Ways to write the result, each shorter than the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    /// Each crawler has one whole group, which even the simplest parser reads right.
    Copied,
    /// Crawlers share the site's groups, and merge them with their own (RFC 9309 2.2.1).
    Shared,
    /// The same, whatever that does to the allows.
    Terse,
}

struct Joiner<'a, S> {
    site: &'a SiteFile<'a>,
    policy: &'a Additions<'a, S>,
    form: Form,
    readings: HashMap<Sources<'a>, Arc<Reading>>,
    steps_left: usize,
    copies_left: usize,
    joined: Joined,
}

pub(crate) fn join<S>(site: &[u8], policy: &Additions<'_, S>) -> Result<Joined, TooComplex> {
    let site = SiteFile::parse(site);
    let fits = |joined: &Joined| joined.text.as_ref().is_none_or(|text| text.len() <= LARGEST_FILE);
    let attempt = |form| Joiner::new(&site, policy, form).run();
    if let Some(joined) =
        [Form::Copied, Form::Shared].into_iter().find_map(|form| attempt(form).ok().filter(fits))
    {
        return Ok(joined);
    }
    let joined = attempt(Form::Terse)?;
    let fault = match fits(&joined) {
        true => {
            "joined with the policy it fits in 500 KiB only if some allows lose to the policy's bans"
        }
        false => "joined with the policy it is over 500 KiB, so crawlers miss its last lines",
    };
    Ok(Joined { fault: Some(fault), ..joined })
}

impl<'a, S> Joiner<'a, S> {
    fn new(site: &'a SiteFile<'a>, policy: &'a Additions<'a, S>, form: Form) -> Self {
        let (steps_left, copies_left) = (MOST_STEPS, MOST_STEPS / 4);
        Self {
            site,
            policy,
            form,
            readings: HashMap::default(),
            steps_left,
            copies_left,
            joined: Joined::default(),
        }
    }

    fn run(mut self) -> Result<Joined, TooComplex> {
        let (site, policy) = (self.site, self.policy);
        let mut edits = Edits {
            drops_sitemaps: policy.drops_sitemaps,
            is_compact: self.form > Form::Copied,
            ..Edits::default()
        };
        let mut groups: Vec<Group<From>> = Vec::new();
        // What each name reads that has a group in the result.
        let mut read = HashMap::<String, (&[usize], Arc<Reading>)>::default();
        for name in self.names() {
            let (lower, (sites_name, runs)) = (name.to_ascii_lowercase(), self.sites_group(&name));
            let (is_named, reading) = (!site.group(&name).is_empty(), self.reading(&name, runs)?);
            let fallback =
                crawlers::groups_of(&name).find_map(|it| read.get(&it.to_ascii_lowercase()));
            let is_right = match fallback.filter(|_| !is_named) {
                Some((its_runs, its)) => {
                    Arc::ptr_eq(its, &reading)
                        || its.is_sites && reading.is_sites && *its_runs == runs
                }
                None => reading.is_sites,
            };
            if !is_right {
                self.spend(reading.lines.len())?;
                if !reading.is_partial {
                    edits.replaced.insert(lower.clone());
                } else if !is_named {
                    edits.joining.entry(sites_name).or_default().push(name.clone());
                }
                groups.push(Group {
                    name,
                    rules: Arc::clone(&reading.rules),
                    lines: reading.lines.clone(),
                    stands_alone: false,
                });
            }
            read.extend((is_named || !is_right).then_some((lower, (runs, reading))));
        }
        let mut first_seen = HashMap::default();
        groups.sort_by_cached_key(|group| {
            let next = first_seen.len();
            *first_seen.entry(Arc::as_ptr(&group.rules)).or_insert(next)
        });
        let present: HashSet<_> = site.all_other_lines().map(|(_, line)| normal(&line)).collect();
        let lines = policy
            .file
            .iter()
            .flat_map(|file| file.lines())
            .filter(|line| !present.contains(&normal(line)));
        let last: String = lines.flat_map(|line| [line, "\n"]).collect();
        let drops_any =
            policy.drops_sitemaps && site.all_other_lines().any(|(key, _)| key == Key::Sitemap);
        if drops_any || !groups.is_empty() || !last.is_empty() {
            let ([above, rest], new) =
                (site.edited(&edits), RobotsTxt::new(groups, Vec::new()).render());
            let parts =
                [&above[..], new.as_bytes(), &rest, last.as_bytes()].map(<[u8]>::trim_ascii);
            let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
            self.joined.text = Some([&parts.join(&b"\n\n"[..])[..], b"\n"].concat());
        }
        Ok(self.joined)
    }

    /// Every name that could need a group, each after those that it falls back to.
    fn names(&self) -> Vec<String> {
        let own =
            self.policy.file.iter().flat_map(|file| file.groups()).map(|group| group.name.clone());
        let known = crawlers::table().iter().map(|crawler| crawler.name.clone());
        let mut seen = HashSet::default();
        let names =
            std::iter::once("*".to_owned()).chain(own).chain(self.site.names()).chain(known);
        let mut names: Vec<_> =
            names.filter(|name| seen.insert(name.to_ascii_lowercase())).collect();
        names.sort_by_cached_key(|name| crawlers::groups_of(name).filter(|it| *it != "*").count());
        names
    }

    /// The site's group that a crawler reads, after its name in lower case.
    fn sites_group(&self, crawler: &str) -> (String, &'a [usize]) {
        let alone = self
            .policy
            .file
            .and_then(|file| file.group_for(crawler))
            .filter(|group| group.stands_alone);
        for name in crawlers::groups_of(crawler) {
            let runs = self.site.group(name);
            if !runs.is_empty() || alone.is_some_and(|group| group.name.eq_ignore_ascii_case(name))
            {
                return (name.to_ascii_lowercase(), runs);
            }
        }
        Default::default()
    }

    fn reading(&mut self, crawler: &str, runs: &'a [usize]) -> Result<Arc<Reading>, TooComplex> {
        let group = self.policy.file.and_then(|file| file.group_for(crawler));
        let own = || -> Vec<Line> {
            group
                .iter()
                .flat_map(|it| it.rules.iter())
                .map(|it| sourced(it, From::Policy))
                .collect()
        };
        let engine = SEARCH_ENGINES.into_iter().find(|it| it.eq_ignore_ascii_case(crawler));
        let lifted = engine.map(|engine| self.lift(engine, runs, &own())).unwrap_or_default();
        let sources = (runs, group.map(|it| Arc::as_ptr(&it.rules).addr()), lifted.clone());
        if let Some(reading) = self.readings.get(&sources) {
            return Ok(Arc::clone(reading));
        }
        let (sites, own) = (self.site.rules(runs), own());
        let sites_lines: Vec<_> = self.site.other_lines(runs).collect();
        self.spend(sites.len() + sites_lines.len() + own.len())?;
        let opened: Vec<_> = sites
            .iter()
            .filter(|it| lifted.contains(&it.source))
            .map(|it| it.pattern.clone())
            .collect();
        let sites: Vec<_> = sites
            .iter()
            .filter(|it| !lifted.contains(&it.source))
            .map(|it| sourced(it, From::Site))
            .collect();
        let partial = match self.form {
            Form::Shared if lifted.is_empty() => {
                rules::merge(&sites, &own, false, &mut self.steps_left)
            }
            Form::Terse => {
                Some([rules::terse(&sites, &own, opened.into_iter()), sites.clone()].concat())
            }
            _ => None,
        };
        let is_partial = partial.is_some();
        let mut merged = partial.or_else(|| rules::merge(&sites, &own, true, &mut self.steps_left)).unwrap_or_else(|| {
            self.joined.fault = Some("some of its allows are left out, as no rule could keep them from cancelling a ban of the policy's");
            rules::cautious(&sites, &own)
        });
        let own_lines = group.map_or(&[][..], |it| &it.lines);
        let given: HashSet<_> = sites.iter().map(|it| (it.allow, &it.pattern)).collect();
        let kept: HashSet<_> = merged.iter().map(|it| (it.allow, &it.pattern)).collect();
        let is_sites = lifted.is_empty()
            && kept.is_subset(&given)
            && given.iter().all(|rule| !rule.0 || kept.contains(rule))
            && own_lines.iter().all(|line| sites_lines.iter().any(|it| normal(it) == normal(line)));
        let mut seen = HashSet::default();
        merged.retain(|rule| {
            !(is_partial && rule.source == From::Site)
                && seen.insert((rule.allow, rule.pattern.clone()))
        });
        // The policy's line of a name replaces the site's.
        let key = |line: &str| normal(line).split(':').next().map(str::to_owned);
        let sites_lines = sites_lines
            .into_iter()
            .filter(|line| !is_partial && !own_lines.iter().any(|it| key(it) == key(line)));
        let lines = own_lines.iter().cloned().chain(sites_lines).collect();
        let reading =
            Arc::new(Reading { rules: Arc::new(Rules::new(merged)), lines, is_sites, is_partial });
        self.readings.insert(sources, Arc::clone(&reading));
        Ok(reading)
    }

    fn spend(&mut self, copies: usize) -> Result<(), TooComplex> {
        self.copies_left.checked_sub(copies).map(|left| self.copies_left = left).ok_or(TooComplex)
    }

    /// The lines of the site's bans that hide a `must_index` page from `crawler`.
    fn lift(&mut self, crawler: &'static str, runs: &[usize], own: &[Line]) -> Vec<usize> {
        if self.policy.must_index.is_empty() {
            return Vec::new();
        }
        let allows = own.iter().filter(|it| it.allow).map(|it| sourced(it, 0));
        let rules = Rules::new(self.site.rules(runs).into_iter().chain(allows).collect());
        let mut lines = Vec::new();
        for page in self.policy.must_index {
            for ban in rules.effective_bans(page) {
                if !lines.contains(&ban.source) {
                    lines.push(ban.source);
                    self.joined.lifted.push(Lifted {
                        crawler,
                        page: page.clone(),
                        ban: ban.clone(),
                    });
                }
            }
        }
        lines.sort_unstable();
        lines
    }
}

fn sourced<A, B>(rule: &Rule<A>, source: B) -> Rule<B> {
    Rule { allow: rule.allow, pattern: rule.pattern.clone(), source }
}

/// A `Name: value` line with its name in lower case.
fn normal(line: &str) -> String {
    line.split_once(':')
        .map_or_else(String::new, |(name, value)| format!("{}:{value}", name.to_ascii_lowercase()))
}

impl std::fmt::Display for Lifted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { crawler, page, ban } = self;
        write!(
            f,
            "`{ban}` would hide `{page}`, which must stay in search, so {crawler} is not given that line"
        )
    }
}
