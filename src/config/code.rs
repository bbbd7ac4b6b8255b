//! The kinds of error and warning. `docs/checks.md` says what each one means.

use serde::Serialize;

/// Shown, and given in JSON, in kebab case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Code {
    AnswerBlocked,
    BadAddress,
    BadCanonical,
    BadCertificate,
    BadCrawler,
    BadDirective,
    BadFolder,
    BadGlob,
    BadHeader,
    BadHost,
    BadListLine,
    BadLog,
    BadPage,
    BadPlatformFile,
    BadRedirect,
    BadRobotsLine,
    BadRobotsPattern,
    BadSiteRobots,
    BadType,
    BadUrl,
    BadValue,
    BannedAssets,
    BannedSitemap,
    BareWordBan,
    CancelledBan,
    CleanUrlEscapes,
    Contradiction,
    ControlCharacter,
    CrawlerTypo,
    DroppedBan,
    EmptyList,
    EnforceOnStar,
    ExpiredCertificate,
    GuardedPath,
    HeaderTooLarge,
    HostInTwoSites,
    IndexifembeddedAlone,
    InheritConflict,
    InheritNeeded,
    KeyMismatch,
    LiftsAnotherRule,
    LimitOnSearch,
    ListedPageBlocked,
    MatchesNothing,
    MissingKey,
    MustIndex,
    NeedlessException,
    NeedsRestart,
    NoDirective,
    NoOrigin,
    NoSite,
    NoindexBlocked,
    NoindexWithCanonical,
    OneLevelGlob,
    OriginAndRoot,
    OriginTagsUnstated,
    PastDate,
    PlatformUnstated,
    RedirectChain,
    RedirectLoop,
    RobotsTooLarge,
    RobotsTxtUntagged,
    RootServesSecret,
    ShadowedEntry,
    Syntax,
    TooManyGlobs,
    UncoveredHost,
    UnknownKey,
    UnreadableList,
    UnreadablePolicy,
    WrongType,
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
