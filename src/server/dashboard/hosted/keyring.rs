//! The Secret that all replicas share: the key that seals cookies, and who has signed out when.
//!
//! Any replica makes it, and resourceVersion settles who writes. Deleting it ends every session.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::StreamExt;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};

use super::seal::{self, Seal};
use crate::{
    cluster::{Cluster, Place},
    model::{
        hash::text_hash,
        json::{Json, to_text},
        kind::Kind,
        span::Span,
    },
    server::base::problem::Problem,
};

const RETRY: Duration = Duration::from_secs(2);
const LONGEST_SIGN_OUT: Duration = Duration::from_secs(20);
const ATTEMPTS: usize = 10;
/// This many fill two thirds of a Secret. One more replaces the key, so that none is ever forgotten.
const MOST_SIGN_OUTS: usize = 10_000;

pub(super) struct Keys {
    pub seal: Seal,
    key: Vec<u8>,
    /// By the hash of a user's name. Sessions that began until then have ended.
    sign_outs: BTreeMap<String, Timestamp>,
}

fn entry(username: &str) -> String {
    text_hash(username, 32)
}

impl Keys {
    fn read(secret: &Value) -> Option<Self> {
        let [key, sign_outs] = ["key", "sign-outs"].map(|name| STANDARD.decode(secret["data"][name].text()).ok());
        let key = key?;
        Some(Self { seal: Seal::new(&key)?, key, sign_outs: serde_json::from_slice(&sign_outs?).ok()? })
    }

    fn data(key: &[u8], sign_outs: &BTreeMap<String, Timestamp>) -> Value {
        json!({"key": STANDARD.encode(key), "sign-outs": STANDARD.encode(to_text(sign_outs))})
    }

    /// `None` if they must be replaced.
    fn data_with(&self, username: &str, until: Timestamp) -> Option<Value> {
        let mut sign_outs = self.sign_outs.clone();
        sign_outs.retain(|_, at| Keyring::LONGEST_SESSION.after(*at) > until);
        sign_outs.insert(entry(username), until);
        (sign_outs.len() <= MOST_SIGN_OUTS).then(|| Self::data(&self.key, &sign_outs))
    }

    pub fn signed_out(&self, username: &str) -> Option<Timestamp> {
        self.sign_outs.get(&entry(username)).copied()
    }
}

pub(crate) struct Keyring {
    cluster: Cluster,
    namespace: String,
    secret: String,
    known: watch::Sender<Option<Arc<Keys>>>,
    /// Without it, a slow read could replace what a later one has brought, and undo a sign-out.
    turn: Mutex<()>,
}

impl Keyring {
    /// A sign-out is remembered for this long.
    pub const LONGEST_SESSION: Span = Span::seconds(7 * 24 * 3600);

    pub fn new(cluster: Cluster, namespace: String, secret: String) -> Self {
        Self { cluster, namespace, secret, known: watch::Sender::default(), turn: Mutex::default() }
    }

    pub async fn maintain(&self) {
        let name = format!("metadata.name={}", self.secret);
        let mut changes = pin!(self.cluster.watch_metadata(Kind::Secret, &self.namespace, "", &name));
        loop {
            while let Err(problem) = self.reconcile(None).await {
                tracing::warn!(error = problem.message, secret = self.secret, "cannot maintain the dashboard's key");
                tokio::time::sleep(RETRY).await;
            }
            if changes.next().await.is_none() {
                return;
            }
        }
    }

    pub(super) fn current(&self) -> Result<Arc<Keys>, Problem> {
        let missing = || format!("Rollgate has not read its Secret {} yet; try again, or see its log", self.secret);
        self.known.borrow().clone().ok_or_else(|| Problem::new(503, missing()))
    }

    pub(super) async fn wait_until(&self, holds: impl Fn(&Keys) -> bool) {
        drop(self.known.subscribe().wait_for(|keys| keys.as_deref().is_some_and(&holds)).await);
    }

    /// Ends each session of this user that began until then.
    pub(super) async fn sign_out(&self, username: &str, until: Timestamp) -> Result<(), Problem> {
        let stored = tokio::time::timeout(LONGEST_SIGN_OUT, self.reconcile(Some((username, until)))).await;
        stored.map_err(|_| Problem::new(503, "the Kubernetes API is too slow"))?
    }

    async fn reconcile(&self, sign_out: Option<(&str, Timestamp)>) -> Result<(), Problem> {
        let place = Place::new(Kind::Secret, &self.namespace, &self.secret);
        let _turn = self.turn.lock().await;
        for _ in 0..ATTEMPTS {
            let found = self.cluster.get(place).await?;
            let keys = found.as_ref().and_then(Keys::read);
            let due =
                sign_out.filter(|(user, until)| keys.as_ref().is_some_and(|it| it.signed_out(user) < Some(*until)));
            let data = match (keys, due) {
                (Some(keys), None) => {
                    self.known.send_replace(Some(Arc::new(keys)));
                    return Ok(());
                }
                (Some(keys), Some((username, until))) => keys.data_with(username, until),
                (None, _) => None,
            };
            let data = data.map_or_else(|| seal::new_key().map(|key| Keys::data(&key, &BTreeMap::new())), Ok)?;
            let mut secret = found.clone().unwrap_or_else(|| json!({"metadata": {"name": self.secret}}));
            secret.put(&["data"], data);
            let written = match found {
                Some(_) => self.cluster.replace(place, &secret).await,
                None => self.cluster.create(Kind::Secret, &self.namespace, &secret).await,
            };
            match written {
                Err(error) if error.code() != Some(409) => return Err(error.into()),
                _ => {}
            }
        }
        Err(Problem::new(503, format!("the Secret {} kept changing", self.secret)))
    }
}
