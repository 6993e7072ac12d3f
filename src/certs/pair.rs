//! Reads certificates and keys from PEM.

use std::sync::Arc;

use jiff::Timestamp;
use rustls::{
    RootCertStore,
    client::verify_server_cert_signed_by_trust_anchor,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::CertifiedKey,
};

use super::{Error, provider};

#[derive(Clone, Copy, Debug)]
pub struct Validity {
    pub from: Timestamp,
    pub until: Timestamp,
}

/// A certificate with its own key.
#[derive(Clone, Debug)]
pub struct Pair {
    pub key: Arc<CertifiedKey>,
    pub validity: Validity,
}

fn unusable(cause: impl ToString) -> Error {
    Error::Unusable(cause.to_string())
}

impl Pair {
    pub fn read(certificates: &str, key: &str) -> Result<Self, Error> {
        let chain = read_chain(certificates)?;
        let validity = validity(chain.first().ok_or_else(|| unusable("there is no certificate"))?)?;
        let key =
            PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| unusable("the key is missing or cut short"))?;
        let key = CertifiedKey::from_der(chain, key, &provider())
            .map_err(|error| unusable(format!("the key does not fit: {error}")))?;
        Ok(Self { key: Arc::new(key), validity })
    }

    /// Checks the pair as a client that trusts `authorities` would.
    pub fn verify(&self, authorities: &str, names: &[String], now: Timestamp) -> Result<(), Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(read_chain(authorities)?);
        let (leaf, intermediates) = self.key.cert.split_first().ok_or_else(|| unusable("there is no certificate"))?;
        let leaf = ParsedCertificate::try_from(leaf).map_err(unusable)?;
        let now = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
        let algorithms = provider().signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&leaf, &roots, intermediates, now, algorithms).map_err(unusable)?;
        names.iter().try_for_each(|name| {
            rustls::client::verify_server_name(&leaf, &ServerName::try_from(name.as_str()).map_err(unusable)?)
                .map_err(unusable)
        })
    }
}

fn read_chain(pem: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|_| unusable("a certificate is cut short"))
}

fn validity(certificate: &CertificateDer<'_>) -> Result<Validity, Error> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).map_err(unusable)?;
    let moment = |time: x509_parser::time::ASN1Time| Timestamp::from_second(time.timestamp()).map_err(unusable);
    Ok(Validity { from: moment(parsed.validity().not_before)?, until: moment(parsed.validity().not_after)? })
}

/// The certificates of a bundle that have not expired, each as PEM.
pub fn unexpired(bundle: &str, now: Timestamp) -> Vec<String> {
    let blocks = bundle.split_inclusive("-----END CERTIFICATE-----").map(|block| format!("{}\n", block.trim()));
    let is_valid = |block: &String| {
        let certificate = CertificateDer::from_pem_slice(block.as_bytes()).ok();
        certificate.and_then(|der| validity(&der).ok()).is_some_and(|validity| validity.until > now)
    };
    blocks.filter(is_valid).collect()
}

/// A file of authorities may have a key in it too, which must not be given away.
pub(super) fn only_certificates(bundle: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = bundle.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
    bodies.filter(|body| !body.contains('-')).map(|body| format!("{BEGIN}{body}{END}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_among_the_authorities_is_left_out() {
        let made = rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap();
        let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        assert_eq!(only_certificates(&format!("{key}{certificate}{key}{certificate}{key}")), certificate.repeat(2));
    }
}
