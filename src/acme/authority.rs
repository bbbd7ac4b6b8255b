//! The authority: the way to it, and the account that all names share.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use http_body_util::Full;
use instant_acme::{Account, BodyWrapper, BytesResponse, Error, HttpClient, Key};
use jiff::{SignedDuration, Timestamp};
use rustls::ClientConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::sync::{Mutex, Semaphore};

use super::files::{new_key, saved_key};
use super::order::{Failure, despite_nonces};
use crate::fetch::Upload;
use crate::fetch::exchange::exchange;
use crate::snapshot::Acme;
use crate::{message, state};

/// A name whose validation hangs holds one of these for a minute at most.
const ORDERS_AT_ONCE: usize = 16;
/// Let's Encrypt's longest limit is a week's.
const LONGEST_RETRY_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(crate) struct Authority {
    acme: Arc<Acme>,
    pub(super) folder: PathBuf,
    /// The daemon has a listener for plain HTTP.
    pub(super) answers_http: bool,
    pub(super) turns: Semaphore,
    account: Mutex<Option<Account>>,
}

/// A 429 or a 503.
#[derive(Debug, thiserror::Error)]
#[error("the authority asks for a pause: {detail}")]
pub(super) struct Busy {
    pub(super) until: Option<Timestamp>,
    detail: String,
}

struct Client(Arc<ClientConfig>);

impl Authority {
    pub(crate) fn new(acme: Arc<Acme>, answers_http: bool) -> Self {
        let (folder, turns) = (acme.folder.clone(), Semaphore::new(ORDERS_AT_ONCE));
        Self { acme, folder, answers_http, turns, account: Mutex::default() }
    }

    /// Only its key is stored, and before it is registered. Registering a key again gives the same
    /// account, so no restart makes a second one.
    pub(super) async fn account(&self) -> Result<Account, Failure> {
        let mut account = self.account.lock().await;
        if let Some(account) = &*account {
            return Ok(account.clone());
        }
        let path = self.folder.join("account.key");
        let key = match saved_key(&path)? {
            Some(key) => key,
            None => {
                let key = new_key()?;
                state::write(&path, key.serialize_pem().as_bytes()).map(|()| key)?
            }
        };
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let register = async || {
            let pair = (Key::from_pkcs8_der(key.clone_key())?, key.clone_key().into());
            let client = Box::new(Client(Arc::clone(&self.acme.tls)));
            let builder = Account::builder_with_http(client);
            let (account, _) =
                builder.create_from_key(pair, self.acme.settings.directory.to_string()).await?;
            if let Some(email) = &self.acme.settings.email {
                account.update_contacts(&[&format!("mailto:{email}")]).await?;
            }
            Ok(account)
        };
        Ok(account.insert(despite_nonces(register).await?).clone())
    }

    /// After a failure, in case the authority has forgotten the account or changed its directory.
    pub(super) async fn forget_account(&self) {
        self.account.lock().await.take();
    }
}

impl HttpClient for Client {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let read = (request.method() == http::Method::GET).then(|| request.uri().clone());
        let exchanging = exchange(request.map(Upload::new), Arc::clone(&self.0));
        Box::pin(async move {
            let response = exchanging.await.map_err(Error::Other)?;
            if !message::is_busy(response.status()) {
                return match read.filter(|_| !response.status().is_success()) {
                    Some(url) => {
                        let cause =
                            format!("{url} answers {}; check `directory`", response.status());
                        Err(Error::Other(cause.into()))
                    }
                    None => Ok(response.map(Full::new).into()),
                };
            }
            let pause = message::retry_after(response.headers()).and_then(|it| it.try_into().ok());
            let problem = serde_json::from_slice::<instant_acme::Problem>(response.body()).ok();
            Err(Error::Other(Box::new(Busy {
                until: pause.map(|pause| Timestamp::now() + LONGEST_RETRY_AFTER.min(pause)),
                detail: problem
                    .and_then(|it| it.detail)
                    .unwrap_or_else(|| response.status().to_string()),
            })))
        })
    }
}
