//! One try at a certificate: place an order or take one up again, prove the name, store the result.

use std::io;
use std::time::Duration;

use instant_acme::{
    Account, AuthorizationStatus, CertificateIdentifier, ChallengeStatus, ChallengeType, Error,
    Identifier, NewOrder, Order, OrderStatus, RetryPolicy,
};
use jiff::Timestamp;
use rcgen::{CertificateParams, DistinguishedName, KeyPair};

use super::authority::Busy;
use super::schedule::Record;
use super::{Authority, Board, NameFiles, Reason};
use crate::pattern::mistake::printable;
use crate::snapshot::Certificate;

const POLLING: RetryPolicy = RetryPolicy::new().backoff(1.5).timeout(Duration::from_secs(60));
/// instant-acme gives up after three in a row.
const MOST_BAD_NONCES: usize = 20;

pub(super) struct Attempt<'a> {
    pub(super) name: &'a str,
    pub(super) authority: &'a Authority,
    pub(super) board: &'a Board,
    pub(super) files: &'a NameFiles,
    pub(super) held: Option<&'a Certificate>,
    /// Named in the order, which exempts that from rate limits.
    pub(super) replaces: Option<&'a Certificate>,
}

#[derive(Debug)]
pub(super) struct Failure {
    pub(super) reason: Reason,
    pub(super) cause: String,
    pub(super) retry_after: Option<Timestamp>,
}

impl Attempt<'_> {
    pub(super) async fn run(&self, record: &mut Record) -> Result<Certificate, Failure> {
        let _turn = self.authority.turns.acquire().await;
        let key = self.files.reserve()?;
        let account = self.authority.account().await.inspect_err(|it| {
            if it.retry_after.is_some() {
                record.fail(it);
                drop(self.files.save(record));
            }
        })?;
        if record.order.is_none() {
            record.count_order(self.held);
            self.files.save(record)?;
        }
        let outcome = self.issue(&account, &key, record).await;
        match &outcome {
            Ok(certificate) => record.succeed(certificate),
            Err(failure) => {
                record.fail(failure);
                self.authority.forget_account().await;
            }
        }
        // What the authority's limits rest on is stored already.
        drop(self.files.save(record));
        outcome
    }

    async fn issue(
        &self,
        account: &Account,
        key: &KeyPair,
        record: &mut Record,
    ) -> Result<Certificate, Failure> {
        let url = match &record.order {
            Some(url) => url.clone(),
            None => despite_nonces(async || self.place(account).await).await?,
        };
        record.order = Some(url.clone());
        // This only saves an order if the daemon is stopped.
        drop(self.files.save(record));
        // The proofs stay up from one rejected nonce to the next, as the authority may be looking.
        let _proofs = self.board.proofs_of(self.name);
        let chain = despite_nonces(async || {
            let mut order = account.order(url.clone()).await?;
            if order.state().status == OrderStatus::Pending {
                self.prove(&mut order, record.prefers_tls).await?;
            }
            if let Some(problem) = self.failed_challenge(&mut order).await? {
                return Err(problem.into());
            }
            if order.state().status == OrderStatus::Ready {
                let mut request = CertificateParams::new([self.name.to_owned()]).map_err(other)?;
                request.distinguished_name = DistinguishedName::new();
                order.finalize_csr(request.serialize_request(key).map_err(other)?.der()).await?;
            }
            order.poll_certificate(&POLLING).await
        });
        let text = key.serialize_pem() + &chain.await?;
        let unusable =
            |cause| Failure::new(Reason::Refused, format!("its certificate is unusable: {cause}"));
        let certificate = self.files.parse(text.as_bytes()).map_err(unusable)?;
        self.files.store(&text)?;
        Ok(certificate)
    }

    /// Returns the order's URL.
    async fn place(&self, account: &Account) -> Result<String, Error> {
        let names = [Identifier::Dns(self.name.to_owned())];
        let mut order = NewOrder::new(&names);
        if let Some(old) =
            self.replaces.and_then(|it| CertificateIdentifier::try_from(it.leaf()).ok())
        {
            order = order.replaces(old);
        }
        Ok(account.new_order(&order).await?.url().to_owned())
    }

    /// Answers a challenge, and waits for the verdict.
    async fn prove(&self, order: &mut Order, prefers_tls: bool) -> Result<(), Error> {
        let mut kinds = [ChallengeType::Http01, ChallengeType::TlsAlpn01];
        kinds.rotate_left(usize::from(prefers_tls || !self.authority.answers_http));
        let mut authorizations = order.authorizations();
        while let Some(authorization) = authorizations.next().await {
            let mut authorization = authorization?;
            if authorization.status != AuthorizationStatus::Pending {
                continue;
            }
            let offered = &authorization.challenges;
            let kind =
                kinds.iter().find(|kind| offered.iter().any(|it| it.r#type == **kind)).cloned();
            let challenge = kind.and_then(|kind| authorization.challenge(kind));
            let mut challenge = challenge.ok_or("a challenge by HTTP-01 or TLS-ALPN-01")?;
            self.board.prove(self.name, &challenge).map_err(Error::Other)?;
            if challenge.status == ChallengeStatus::Pending {
                challenge.set_ready().await?;
            }
        }
        match order.poll_ready(&POLLING).await {
            Err(_) if order.state().status == OrderStatus::Invalid => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// The challenge says why it failed, where the order only says that one did.
    async fn failed_challenge(
        &self,
        order: &mut Order,
    ) -> Result<Option<instant_acme::Problem>, Error> {
        if order.state().status != OrderStatus::Invalid {
            return Ok(None);
        }
        let mut authorizations = order.authorizations();
        let Some(authorization) = authorizations.next().await else { return Ok(None) };
        let mut authorization = authorization?;
        let challenges = &authorization.refresh().await?.challenges;
        Ok(challenges.iter().find_map(|it| it.error.clone()))
    }
}

/// Runs steps that are safe to repeat.
pub(super) async fn despite_nonces<T>(
    mut steps: impl AsyncFnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    let is_about_nonce =
        |it: &instant_acme::Problem| it.r#type.as_ref().is_some_and(|it| it.ends_with(":badNonce"));
    for _ in 1..MOST_BAD_NONCES {
        match steps().await {
            Err(Error::Api(problem)) if is_about_nonce(&problem) => {}
            outcome => return outcome,
        }
    }
    steps().await
}

fn other(error: rcgen::Error) -> Error {
    Error::Other(error.into())
}

impl Failure {
    /// `cause` may quote any server on the way.
    fn new(reason: Reason, cause: impl ToString) -> Self {
        let cause: String = cause.to_string().replace('\n', " ").chars().take(500).collect();
        Self { reason, cause: printable(&cause).into_owned(), retry_after: None }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(Reason::Storage, error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match &error {
            Error::Other(cause) => match cause.downcast_ref::<Busy>() {
                Some(busy) => {
                    Self { retry_after: busy.until, ..Self::new(Reason::RateLimit, busy) }
                }
                None => Self::new(Reason::Unreachable, cause),
            },
            Error::Api(instant_acme::Problem { detail: Some(detail), .. }) => {
                Self::new(Reason::Refused, format!("the authority says: {detail}"))
            }
            _ => Self::new(Reason::Refused, error),
        }
    }
}
