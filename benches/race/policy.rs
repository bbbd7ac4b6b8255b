//! Generated policies in each contender's language, and URLs whose right header is known.
//!
//! No URL matches two rules, so the peers' first-match maps and crawlgate's merge agree.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::lab::HOST;

/// A kind of glob. `@` stands for the rule's number, and `#` for any serial number.
struct Shape {
    glob: &'static str,
    regex: &'static str,
    ignore_case: bool,
    hit: &'static str,
    /// Shares the glob's literal parts, so that a prefilter alone cannot dismiss it.
    near_miss: &'static str,
}

const SHAPES: [Shape; 6] = [
    Shape {
        glob: "/sec@/**",
        regex: "^/sec@(?:/|$)",
        ignore_case: false,
        hit: "/sec@/guide/page#.html",
        near_miss: "/sec@-old/guide/page#.html",
    },
    Shape {
        glob: "/docs/*/v@/**/*.pdf",
        regex: r"^/docs/[^/]*/v@/.*\.pdf$",
        ignore_case: false,
        hit: "/docs/en/v@/api/manual#.pdf",
        near_miss: "/docs/en/v@/api/manual#.html",
    },
    Shape {
        glob: "/**/draft@-*.html",
        regex: r"/draft@-[^/]*\.html$",
        ignore_case: false,
        hit: "/blog/2024/draft@-#.html",
        near_miss: "/blog/draft@-notes/#.html",
    },
    Shape {
        glob: "*.x@",
        regex: r"\.x@$",
        ignore_case: false,
        hit: "/files/exports/data#.x@",
        near_miss: "/files/exports/data#.x@.txt",
    },
    Shape {
        glob: "/{blog,news}/tag@/**",
        regex: "^/(?:blog|news)/tag@(?:/|$)",
        ignore_case: false,
        hit: "/news/tag@/story-#",
        near_miss: "/shop/tag@/story-#",
    },
    Shape {
        glob: "/archive@/**/*.doc",
        regex: r"(?i)^/archive@/.*\.doc$",
        ignore_case: true,
        hit: "/Archive@/2019/Report#.DOC",
        near_miss: "/Archive@/2019/Report#.HTML",
    },
];

/// Each is one header line, spelt as crawlgate writes it.
const DIRECTIVES: [&str; 5] =
    ["noindex", "noindex, nofollow", "nosnippet", "noarchive", "max-snippet:50"];

const LISTED_DIRECTIVE: &str = "noindex";

/// The size of a policy. Equal sizes give equal policies, and a larger one adds to a smaller.
#[derive(Clone, Copy)]
pub struct Policy {
    /// Tag rules in each site, with one glob each.
    pub globs: usize,
    /// Lines in a `paths_file`.
    pub listed: usize,
    /// Only crawlgate is given more than one.
    pub sites: usize,
    /// Lines in a redirect list, with a template for each hundred. Only crawlgate is given any.
    pub moved: usize,
}

/// A request, and the X-Robots-Tag that its response must have.
#[derive(Clone)]
pub struct Url {
    pub host: String,
    /// Any `#` in it may be replaced by any number.
    pub path: String,
    pub tag: Option<&'static str>,
}

impl Url {
    pub fn untagged(path: &str) -> Self {
        Self { host: HOST.into(), path: path.into(), tag: None }
    }

    pub fn numbered(&self, serial: usize) -> Self {
        Self { path: self.path.replace('#', &serial.to_string()), ..self.clone() }
    }
}

impl Policy {
    pub const SMALL: Self = Self { globs: 10, listed: 0, sites: 1, moved: 0 };
    pub const MOVED: Self = Self { moved: 100_000, ..Self::SMALL };
    pub const LARGE: Self = Self { globs: 10_000, listed: 100_000, ..Self::SMALL };

    /// `count` URLs spread over the rules and sites. Every second one matches nothing.
    pub fn urls(self, count: usize) -> Vec<Url> {
        let mut random = fastrand::Rng::with_seed(9309);
        let url = |index: usize| {
            let host = self.host(random.usize(..self.sites));
            let rule = Rule(random.usize(..self.globs));
            let (path, tag) = match index % 4 {
                0 if self.listed > 0 => {
                    (listed_path(random.usize(..self.listed)), Some(LISTED_DIRECTIVE))
                }
                0 | 2 => (rule.spell(rule.shape().hit), Some(rule.directives())),
                _ => (rule.spell(rule.shape().near_miss), None),
            };
            Url { host, path, tag }
        };
        (0..count).map(url).collect()
    }

    /// This policy with one more listed path, and that path.
    pub fn with_removal(self) -> (Self, Url) {
        let url = Url { tag: Some(LISTED_DIRECTIVE), ..Url::untagged(&listed_path(self.listed)) };
        (Self { listed: self.listed + 1, ..self }, url)
    }

    /// Writes `crawlgate.toml` and its list. `source` is every site's `origin` or `root` line.
    pub fn write_toml(self, folder: &Path, server: &str, source: &str) -> Result<()> {
        let mut toml = format!("{server}\n");
        toml += "[[all_sites.robots]]\ncrawlers = [\"@ai-training\"]\ndisallow = [\"/\"]\n";
        for site in 0..self.sites {
            writeln!(toml, "\n[site.s{site}]\n{source}\nmust_index = [\"/\"]")?;
            if self.sites > 1 {
                writeln!(toml, "hosts = [\"{}\"]", self.host(site))?;
            }
            writeln!(toml, "\n[[site.s{site}.robots]]\ndisallow = {:?}", self.bans())?;
            for rule in self.rules() {
                writeln!(toml, "\n[[site.s{site}.tag]]")?;
                writeln!(toml, "paths = [\"{}\"]", rule.spell(rule.shape().glob))?;
                writeln!(toml, "directives = [\"{}\"]", rule.directives())?;
                if rule.shape().ignore_case {
                    writeln!(toml, "ignore_case = true")?;
                }
            }
            // They share their starts with the URLs that are asked for, and match none of them.
            for nth in 0..self.moved / 100 {
                let from = [
                    "/sec@/old/{rest...}",
                    "/docs/{language}/v@/{rest...}.htm",
                    "/blog/{year}/moved@-{rest}",
                ];
                let from = Rule(nth).spell(from[nth % from.len()]);
                writeln!(
                    toml,
                    "\n[[site.s{site}.redirect]]\nfrom = \"{from}\"\nto = \"/new{nth}/{{rest}}\""
                )?;
            }
            if self.moved > 0 {
                writeln!(toml, "\n[[site.s{site}.redirect]]\nfile = \"moved.txt\"")?;
            }
            if self.listed > 0 {
                writeln!(toml, "\n[[site.s{site}.tag]]\npaths_file = \"removed.txt\"")?;
                writeln!(toml, "directives = [\"{LISTED_DIRECTIVE}\"]")?;
            }
        }
        let list: String = (0..self.listed).map(|line| listed_path(line) + "\n").collect();
        fs::write(folder.join("removed.txt"), list)?;
        let moved = (0..self.moved).map(|line| format!("{} /staff/{line}\n", listed_path(line)));
        fs::write(folder.join("moved.txt"), moved.collect::<String>())?;
        Ok(fs::write(folder.join("crawlgate.toml"), toml)?)
    }

    /// The inside of an nginx `map`: a hash for the listed paths, then the regexes in turn.
    pub fn nginx_map(self) -> String {
        let listed = (0..self.listed).map(|line| (listed_path(line), LISTED_DIRECTIVE));
        let globs = self.rules().map(|rule| (format!("~{}", rule.regex()), rule.directives()));
        listed.chain(globs).map(|(key, tag)| format!("\"{key}\" \"{tag}\";\n")).collect()
    }

    /// A file for HAProxy's `map_reg`. HAProxy runs in no scenario with listed paths.
    pub fn haproxy_map(self) -> String {
        self.rules().map(|rule| format!("{} {}\n", rule.regex(), rule.directives())).collect()
    }

    /// Bans that overlap the globs without covering one: work for the lints, and no finding.
    fn bans(self) -> Vec<String> {
        let general = ["/admin/", "/*?session=", "/docs/*/internal/"].map(String::from);
        let sections = self.rules().step_by(SHAPES.len() * 10);
        general.into_iter().chain(sections.map(|rule| rule.spell("/sec@/private/"))).collect()
    }

    fn rules(self) -> impl Iterator<Item = Rule> {
        (0..self.globs).map(Rule)
    }

    fn host(self, site: usize) -> String {
        match self.sites {
            1 => HOST.into(),
            _ => format!("site{site}.test"),
        }
    }
}

#[derive(Clone, Copy)]
struct Rule(usize);

impl Rule {
    fn shape(self) -> &'static Shape {
        &SHAPES[self.0 % SHAPES.len()]
    }

    fn directives(self) -> &'static str {
        DIRECTIVES[self.0 % DIRECTIVES.len()]
    }

    fn regex(self) -> String {
        self.spell(self.shape().regex)
    }

    fn spell(self, text: &str) -> String {
        text.replace('@', &self.0.to_string())
    }
}

fn listed_path(line: usize) -> String {
    format!("/people/team{}/profile-{line}", line % 97)
}
