//! One line of a log: crawlgate's JSON, or the combined format of nginx and Apache.

use std::borrow::Cow;
use std::net::IpAddr;

use jiff::Timestamp;
use memchr::{memchr, memchr2};
use serde::{Deserialize, Deserializer};
use smallvec::SmallVec;

use crate::config::settings::client_address;

/// From 1990 to 2100, so that junk cannot fill the table of days.
const YEARS: std::ops::Range<i64> = 631_152_000..4_102_444_800;

#[derive(Debug, Default)]
pub(super) struct Line<'a> {
    pub(super) time: Timestamp,
    client: Cow<'a, [u8]>,
    /// X-Forwarded-For, where the format has it behind the User-Agent.
    pub(super) forwarded: Option<&'a [u8]>,
    pub(super) host: Option<Cow<'a, [u8]>>,
    pub(super) target: Cow<'a, [u8]>,
    pub(super) status: u16,
    pub(super) bytes: u64,
    pub(super) agent: Cow<'a, [u8]>,
    /// Each of these is `None` where the format does not record it.
    pub(super) tags: Option<SmallVec<[Text<'a>; 2]>>,
    pub(super) verified: Option<Option<bool>>,
    pub(super) banned: Option<Option<bool>>,
}

/// Serde borrows only for a `Cow` that is a field itself.
#[derive(Debug, Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

#[derive(Deserialize)]
struct Json<'a> {
    time: Timestamp,
    client: &'a str,
    #[serde(borrow)]
    host: Option<Text<'a>>,
    #[serde(borrow)]
    url: Text<'a>,
    status: u16,
    #[serde(borrow)]
    user_agent: Option<Text<'a>>,
    #[serde(borrow, default)]
    tags: Vec<Text<'a>>,
    #[serde(default)]
    bytes: u64,
    #[serde(default, deserialize_with = "present")]
    verified: Option<Option<bool>>,
    #[serde(default, deserialize_with = "present")]
    banned: Option<Option<bool>>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<bool>>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// Remembers the last time that it read, which the next line usually has too.
#[derive(Default)]
pub(super) struct Parser(Vec<u8>, Option<Timestamp>);

impl Line<'_> {
    /// `None` for a host's name.
    pub(super) fn client(&self) -> Option<IpAddr> {
        client_address(&self.client)
    }
}

impl Parser {
    pub(super) fn parse<'a>(&mut self, line: &'a [u8]) -> Option<Line<'a>> {
        let line = if line.starts_with(b"{") { json(line) } else { self.combined(line) }
            // What the journal or Docker puts in front, or the start of a line that was cut off.
            .or_else(|| json(&line[memchr::memmem::rfind(line, b"{\"time\":")?..]));
        line.filter(|it| (100..600).contains(&it.status) && YEARS.contains(&it.time.as_second()))
    }

    /// `[HOST] CLIENT - USER [TIME] "REQUEST" STATUS BYTES "REFERER" "AGENT" [MORE]`
    fn combined<'a>(&mut self, line: &'a [u8]) -> Option<Line<'a>> {
        // A user's name may hold brackets, but no bare quote.
        let request_at = memchr::memchr_iter(b'"', line).find(|&at| line[..at].ends_with(b"] "))?;
        let time_at = memchr::memrchr(b'[', &line[..request_at])?;
        let words = line[..time_at].split(|&byte| byte == b' ').take_while(|&word| word != b"-");
        let (host, client) = words.fold((None, None), |(_, before), word| (before, Some(word)));
        let (request, rest) = quoted(&line[request_at..])?;
        let (numbers, rest) = rest.split_at(memchr(b'"', rest)?);
        let (status, bytes) = str::from_utf8(numbers).ok()?.trim().split_once(' ')?;
        let (agent, rest) = quoted(quoted(rest)?.1.trim_ascii_start())?;
        // With a port, it is rather an upstream's.
        let is_address =
            |it: &[u8]| str::from_utf8(it).is_ok_and(|it| it.trim().parse::<IpAddr>().is_ok());
        let is_addresses =
            |it: &&[u8]| it.rsplit(|&byte| byte == b',').next().is_some_and(is_address);
        let target = request.split(|&byte| byte == b' ').nth(1).unwrap_or_default();
        Some(Line {
            time: self.time(line.get(time_at + 1..request_at - 2)?)?,
            client: client?.into(),
            forwarded: quoted(rest.trim_ascii_start()).map(|it| it.0).filter(is_addresses),
            host: host.map(Cow::Borrowed),
            target: unescaped(target),
            status: status.parse().ok()?,
            bytes: if bytes == "-" { 0 } else { bytes.parse().ok()? },
            agent: if agent == b"-" { Cow::default() } else { unescaped(agent) },
            ..Line::default()
        })
    }

    fn time(&mut self, text: &[u8]) -> Option<Timestamp> {
        if self.0 != text {
            text.clone_into(&mut self.0);
            let time = Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", text).ok();
            self.1 = time.or_else(|| crate::tags::date::parse(str::from_utf8(text).ok()?));
        }
        self.1
    }
}

fn json(line: &[u8]) -> Option<Line<'_>> {
    let json: Json<'_> = serde_json::from_str(str::from_utf8(line).ok()?).ok()?;
    let bytes = |Text(text)| match text {
        Cow::Borrowed(text) => Cow::Borrowed(str::as_bytes(text)),
        Cow::Owned(text) => Cow::Owned(String::into_bytes(text)),
    };
    Some(Line {
        // To the second, as other logs have it.
        time: Timestamp::from_second(json.time.as_second()).ok()?,
        client: json.client.as_bytes().into(),
        forwarded: None,
        host: json.host.map(bytes),
        target: bytes(json.url),
        status: json.status,
        bytes: json.bytes,
        agent: json.user_agent.map(bytes).unwrap_or_default(),
        tags: Some(json.tags.into()),
        verified: json.verified,
        banned: json.banned,
    })
}

/// What stands between the quotes that `text` starts with, and what follows them.
fn quoted(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (text, mut at) = (text.strip_prefix(b"\"")?, 0);
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some((&text[..at], &text[at + 1..]));
        }
        at += 2;
    }
}

/// nginx writes `\x22` for a quote, and Apache `\"`.
fn unescaped(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr(b'\\', text).is_none() {
        return text.into();
    }
    <Vec<u8> as bstr::ByteVec>::unescape_bytes(
        String::from_utf8_lossy(text).replace("\\\"", "\\x22"),
    )
    .into()
}
