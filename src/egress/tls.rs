//! Whom a call trusts, and the certificate that it shows.

use std::sync::{Arc, LazyLock};

use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsConnector;

use super::{Failure, failure};

/// Each text is PEM.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tls<'a> {
    /// With none, the system's CAs are trusted.
    pub authorities: Option<&'a str>,
    /// Trusts the system's CAs beside `authorities`.
    pub is_also_public: bool,
    /// A client certificate and its key.
    pub identity: Option<(&'a str, &'a str)>,
}

static PUBLIC: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect()
}

/// Checks the CAs that a flag gives.
pub(super) fn check_authorities(pem: &str) -> Result<(), &'static str> {
    let (usable, _) = RootCertStore::empty().add_parsable_certificates(certificates(pem));
    if usable > 0 { Ok(()) } else { Err("give the issuer's CA as a certificate in PEM") }
}

impl Tls<'_> {
    fn roots(self) -> Arc<RootCertStore> {
        let Some(pem) = self.authorities else { return PUBLIC.clone() };
        let mut roots = if self.is_also_public { RootCertStore::clone(&PUBLIC) } else { RootCertStore::empty() };
        roots.add_parsable_certificates(certificates(pem));
        Arc::new(roots)
    }

    pub(super) fn connector(self) -> Result<TlsConnector, Failure> {
        let provider = rustls::crypto::CryptoProvider::get_default().ok_or_else(|| failure("TLS is not set up"))?;
        let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
        let builder = builder.map_err(failure)?.with_root_certificates(self.roots());
        let Some((chain, key)) = self.identity else { return Ok(Arc::new(builder.with_no_client_auth()).into()) };
        // A parser's error could quote the key.
        let config = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .ok()
            .and_then(|key| builder.with_client_auth_cert(certificates(chain), key).ok())
            .ok_or_else(|| failure("the Secret's tls.crt and tls.key must be a certificate and its key, in PEM"))?;
        Ok(Arc::new(config).into())
    }
}
