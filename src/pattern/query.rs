//! Conditions on a URL's query parameters.

use std::borrow::Cow;
use std::cell::OnceCell;

use smallvec::SmallVec;

use super::glob::parse_name;
use super::mistake::{Mistake, several_in_one};
use super::name::{NameGlob, Token};
use super::narrow::Narrower;
use super::path::fold_case;
use super::sample;

/// A parameter's decoded name and value.
pub(crate) type Parameter<'a> = (Cow<'a, str>, Cow<'a, str>);

/// A URL's query, which is parsed once and only if a rule asks.
#[derive(Debug)]
pub(crate) struct Query<'a> {
    pub(crate) raw: Option<&'a str>,
    parameters: OnceCell<SmallVec<[Parameter<'a>; 4]>>,
}

impl<'a> Query<'a> {
    pub(crate) fn new(raw: Option<&'a str>) -> Self {
        Self { raw, parameters: OnceCell::new() }
    }

    /// Sorted, and each once.
    pub(crate) fn parameters(&self) -> &[Parameter<'a>] {
        let Some(raw) = self.raw else { return &[] };
        self.parameters.get_or_init(|| {
            let mut parameters: SmallVec<[_; 4]> = form_urlencoded::parse(raw.as_bytes()).collect();
            parameters.sort_unstable();
            parameters.dedup();
            parameters
        })
    }

    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.parameters().iter().map(|(name, _)| name.as_bytes())
    }
}

/// One glob over parameter names, with its braces expanded.
#[derive(Debug, Clone)]
pub(crate) struct ParameterGlob(Vec<Vec<Token>>);

impl ParameterGlob {
    pub(crate) fn parse(text: &str) -> Result<Self, Mistake> {
        let names = text.trim_start_matches(['?', '&']);
        let name = names.split(['=', '&']).next().unwrap_or_default();
        if name.is_empty() || name != text {
            return Err(Mistake::new(
                format!("`{text}` is not a parameter's name"),
                format!(
                    "write `{}`: values are not matched",
                    if name.is_empty() { "*" } else { name }
                ),
            ));
        }
        if text.contains(',') && !text.contains('{') {
            return Err(several_in_one(text));
        }
        // PHP's `tags[]` is a name, not an unclosed class.
        parse_name(&text.replace("[]", "%5B%5D")).map(Self)
    }

    /// What its alternatives after the first cost, as for a glob's segments.
    pub(crate) fn added_by_braces(&self) -> usize {
        self.0[1..].iter().map(|tokens| super::name::cost(tokens)).sum()
    }
}

/// Holds when some parameter's name matches `query` and not `except_query`.
#[derive(Debug, Clone)]
pub(crate) struct QueryRule {
    /// Each alternative of `query`, as written.
    pub(crate) names: Vec<Vec<Token>>,
    excepted_names: Vec<Vec<Token>>,
    wanted: Vec<NameGlob>,
    excepted: Vec<NameGlob>,
    ignore_case: bool,
}

impl QueryRule {
    /// An empty `query` means any name.
    pub(crate) fn new(
        query: &[ParameterGlob],
        except: &[ParameterGlob],
        ignore_case: bool,
    ) -> Self {
        let flatten =
            |globs: &[ParameterGlob]| globs.iter().flat_map(|glob| glob.0.clone()).collect();
        let names: Vec<_> = if query.is_empty() { vec![vec![Token::Any]] } else { flatten(query) };
        let compile = |names: &[Vec<Token>]| {
            let cased = |token: &Token| if ignore_case { token.folded() } else { token.clone() };
            let names = names.iter().map(|name| name.iter().map(cased).collect::<Vec<_>>());
            names.map(|name| NameGlob::new(&name)).collect()
        };
        let excepted_names: Vec<_> = flatten(except);
        Self {
            wanted: compile(&names),
            excepted: compile(&excepted_names),
            names,
            excepted_names,
            ignore_case,
        }
    }

    pub(crate) fn holds(&self, query: &Query<'_>) -> bool {
        query.names().any(|name| self.takes(name, &self.wanted))
    }

    /// Whether every name that it wants has some literal text, to be looked up by.
    pub(crate) fn can_be_indexed(&self) -> bool {
        self.names.iter().all(|name| name.iter().any(|token| token.literal().is_some()))
    }

    fn takes(&self, name: &[u8], wanted: &[NameGlob]) -> bool {
        let takes = |name: &[u8]| {
            let any_of = |globs: &[NameGlob]| globs.iter().any(|glob| glob.matches(name));
            !any_of(&self.excepted) && any_of(wanted)
        };
        if self.ignore_case { takes(&fold_case(name)) } else { takes(name) }
    }

    /// Queries for which the rule holds, one for each of its names that is not wholly excepted.
    pub(crate) fn samples(&self) -> impl Iterator<Item = String> {
        self.names.iter().filter_map(|tokens| {
            (0..sample::name_variants())
                .map(|variant| sample_query(tokens, variant))
                .find(|query| self.holds(&Query::new(Some(query))))
        })
    }

    pub(crate) fn excepted_samples(&self) -> impl Iterator<Item = String> {
        self.excepted_names.iter().map(|tokens| sample_query(tokens, 0))
    }
}

/// Many rules, each carrying a value, looked up by the names in a query.
#[derive(Debug)]
pub(crate) struct QueryIndex<T> {
    rules: Vec<(QueryRule, T)>,
    /// Each wanted name, as positions in `rules` and in that rule's names.
    names: Vec<(usize, usize)>,
    /// The positions of the rules that want any name, and so must each be tried.
    unnamed: Vec<usize>,
    /// Over `names`, in lower case.
    narrower: Narrower,
}

impl<T: Copy> QueryIndex<T> {
    pub(crate) fn new<'a>(rules: impl Iterator<Item = (&'a QueryRule, T)>) -> Self {
        let rules: Vec<_> = rules.map(|(rule, value)| (rule.clone(), value)).collect();
        let (named, unnamed): (Vec<_>, _) =
            (0..rules.len()).partition(|&at| rules[at].0.can_be_indexed());
        let each_name = |at: usize| (0..rules[at].0.names.len()).map(move |nth| (at, nth));
        let names: Vec<_> = named.into_iter().flat_map(each_name).collect();
        let folded: Vec<Vec<_>> = names
            .iter()
            .map(|&(at, nth)| rules[at].0.names[nth].iter().map(Token::folded).collect())
            .collect();
        let literals: Vec<_> =
            folded.iter().map(|name| name.iter().filter_map(Token::literal).collect()).collect();
        Self { narrower: Narrower::new(&literals), rules, names, unnamed }
    }

    /// The value of each rule that holds.
    pub(crate) fn holding(&self, query: &Query<'_>) -> impl Iterator<Item = T> {
        let mut found = SmallVec::<[usize; 4]>::new();
        if !self.rules.is_empty() && !query.parameters().is_empty() {
            found.extend(self.unnamed.iter().copied().filter(|&at| self.rules[at].0.holds(query)));
        }
        for name in (!self.names.is_empty()).then(|| query.names()).into_iter().flatten() {
            self.narrower.candidates(&fold_case(name), |candidate| {
                let (at, nth) = self.names[candidate];
                let rule = &self.rules[at].0;
                if let Err(place) = found.binary_search(&at)
                    && rule.takes(name, &rule.wanted[nth..=nth])
                {
                    found.insert(place, at);
                }
            });
        }
        found.into_iter().map(|at| self.rules[at].1)
    }
}

fn sample_query(name: &[Token], variant: usize) -> String {
    form_urlencoded::byte_serialize(&sample::name(name, variant)).chain(["=1"]).collect()
}
