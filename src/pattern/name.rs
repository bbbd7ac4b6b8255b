//! A glob over one name: a path segment or a query parameter.
//!
//! globset reads each `[…]` class and says what is in it. The stars and literals around it are
//! matched here: globset would compile a regex for each name, which at 30,000 globs such as
//! `*report7*` took five times as long a match and 400 MiB, and its `?` would miss `é`.

use std::cell::RefCell;

use foldhash::HashMap;
use globset::{Candidate, GlobBuilder};
use smallvec::SmallVec;

use super::mistake::Mistake;
use super::path::fold_case;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Token {
    /// Decoded bytes.
    Literal(Vec<u8>),
    /// `*`
    Any,
    /// `?`
    One,
    /// `[…]`: its members as written, and in any letter case.
    Class(Box<[Members; 2]>),
}

/// A bit for each ASCII character. That of NUL stands for all the characters outside ASCII.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Members(u128);

impl Token {
    pub(crate) fn literal(&self) -> Option<&[u8]> {
        match self {
            Self::Literal(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The token that matches text in any letter case, once that text is folded.
    pub(crate) fn folded(&self) -> Self {
        match self {
            Self::Literal(text) => Self::Literal(fold_case(text).to_vec()),
            Self::Class(members) => Self::Class(Box::new([members[1]; 2])),
            Self::Any | Self::One => self.clone(),
        }
    }

    /// Reads a class, with its brackets.
    pub(crate) fn class(text: &str) -> Result<Self, Mistake> {
        thread_local! {
            /// A long policy repeats a few classes thousands of times.
            static SEEN: RefCell<HashMap<String, Token>> = RefCell::default();
        }
        if !text.is_ascii() {
            return Err(Mistake::new(
                format!("the class `{text}` holds a character outside ASCII"),
                "list such characters in braces, as in `{é,è}`",
            ));
        }
        if text.contains('/') && !text[1..].starts_with(['!', '^']) {
            return Err(Mistake::new(
                format!("the class `{text}` holds a slash, which no name does"),
                "write the alternatives in braces, as in `{a,b/}`",
            ));
        }
        if let Some(class) = SEEN.with_borrow(|seen| seen.get(text).cloned()) {
            return Ok(class);
        }
        let class = Self::Class(Box::new([Members::of(text, false)?, Members::of(text, true)?]));
        SEEN.with_borrow_mut(|seen| seen.insert(text.to_owned(), class.clone()));
        Ok(class)
    }

    /// What is left of `text` after this token, if it starts with it. A `*` takes nothing here.
    pub(crate) fn strip<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        match self {
            Self::Literal(literal) => text.strip_prefix(literal.as_slice()),
            Self::Any => Some(text),
            Self::Class(members) if !members[0].has(*text.first()?) => None,
            Self::One | Self::Class(_) => tails(text).nth(1),
        }
    }
}

impl Members {
    fn of(class: &str, ignore_case: bool) -> Result<Self, Mistake> {
        let glob =
            GlobBuilder::new(class).case_insensitive(ignore_case).literal_separator(false).build();
        let glob = glob.map_err(|error| {
            Mistake::new(
                format!("`{class}` is not a character class: {}", error.kind()),
                "write a class as `[a-z]`, and a literal bracket as `%5B`",
            )
        })?;
        let matcher = glob.compile_matcher();
        let is_member = |&byte: &u8| matcher.is_match_candidate(&Candidate::from_bytes(&[byte]));
        Ok(Self((0..128).filter(is_member).map(|byte| 1 << byte).sum()))
    }

    fn has(self, first_byte: u8) -> bool {
        (self.0 >> if first_byte.is_ascii() { first_byte } else { 0 }) & 1 == 1
    }
}

/// The literal start and end stay inline, so that trying a name mostly touches one cache line.
#[derive(Debug, Clone)]
pub(crate) struct NameGlob {
    start: SmallVec<[u8; 16]>,
    /// `None` for a lone `*`.
    middle: Option<Box<[Token]>>,
    end: SmallVec<[u8; 16]>,
}

impl NameGlob {
    pub(crate) fn new(mut tokens: &[Token]) -> Self {
        let (mut start, mut end): (&[u8], &[u8]) = (&[], &[]);
        if let [Token::Literal(text), rest @ ..] = tokens {
            (start, tokens) = (text, rest);
        }
        if let [rest @ .., Token::Literal(text)] = tokens {
            (end, tokens) = (text, rest);
        }
        Self {
            start: start.into(),
            middle: (tokens != [Token::Any]).then(|| tokens.into()),
            end: end.into(),
        }
    }

    pub(crate) fn matches(&self, name: &[u8]) -> bool {
        let inner = name.strip_prefix(&*self.start).and_then(|rest| rest.strip_suffix(&*self.end));
        inner.is_some_and(|inner| {
            self.middle.as_ref().is_none_or(|tokens| matches_whole(tokens, inner))
        })
    }
}

/// The memory that a name takes, with a short one as the unit.
pub(super) fn cost(tokens: &[Token]) -> usize {
    let text: usize = tokens.iter().filter_map(Token::literal).map(<[u8]>::len).sum();
    1 + text / 32 + tokens.len() / 3
}

/// Each run between stars is taken at its first place, which leaves the most for those after it.
fn matches_whole(tokens: &[Token], text: &[u8]) -> bool {
    let strip = |run: &[Token], text| run.iter().try_fold(text, |rest, token| token.strip(rest));
    let mut runs = tokens.split(|token| *token == Token::Any);
    let Some(rest) = runs.next().and_then(|first| strip(first, text)) else { return false };
    let Some(last) = runs.next_back() else { return rest.is_empty() };
    let rest = runs.try_fold(rest, |rest, run| match run {
        [Token::Literal(text)] => Some(&rest[memchr::memmem::find(rest, text)? + text.len()..]),
        _ => tails(rest).find_map(|tail| strip(run, tail)),
    });
    // No token but a literal takes more than the four bytes of one character.
    let longest: usize = last.iter().map(|token| token.literal().map_or(4, <[u8]>::len)).sum();
    rest.is_some_and(|rest| {
        tails(rest)
            .rev()
            .take(longest + 1)
            .any(|tail| strip(last, tail).is_some_and(<[u8]>::is_empty))
    })
}

/// `text` from each of its characters on, and then nothing.
fn tails(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let continues = |at: usize| at > 0 && text.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
    (0..text.len() + 1).filter(move |&at| !continues(at)).map(move |at| &text[at..])
}
