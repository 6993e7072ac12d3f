//! The serving certificate: self-issued or mounted, trusted by the API server, and swapped without a restart.

pub mod issue;
pub mod mounted;
mod pair;
pub mod secret;
mod trust;

use std::sync::{Arc, PoisonError, RwLock};

pub use pair::Pair;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::cluster::{self, metrics::Metrics};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unusable(String),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is small and builds without CMake")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

#[derive(Debug, Default)]
pub struct Serving {
    /// The certificate that new connections get.
    key: RwLock<Option<Arc<CertifiedKey>>>,
    authorities: RwLock<String>,
}

impl Serving {
    pub fn is_ready(&self) -> bool {
        self.current().is_some()
    }

    /// The bundle that the API server trusts. During a rotation it covers the certificate of every replica.
    pub(crate) fn authorities(&self) -> String {
        self.authorities.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn publish(&self, bundle: &str) {
        *self.authorities.write().unwrap_or_else(PoisonError::into_inner) = pair::only_certificates(bundle);
    }

    fn current(&self) -> Option<Arc<CertifiedKey>> {
        self.key.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn install(&self, pair: Pair, metrics: &Metrics) {
        if self.current().is_none_or(|current| current.cert != pair.key.cert) {
            tracing::info!(expires = %pair.validity.until, "serving a new certificate");
            metrics.certificate_expiry.set(pair.validity.until.as_second());
            *self.key.write().unwrap_or_else(PoisonError::into_inner) = Some(pair.key);
        }
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current()
    }
}
