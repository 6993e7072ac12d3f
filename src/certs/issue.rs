//! Issues and renews the contents of the certificate Secret.
//!
//! The serving certificate is renewed after two thirds of its life. So is the CA, in two moves:
//! the next one joins `ca.crt`, and only starts to sign once clients have had a sixth of a lifetime to trust it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};

use super::{
    Error, Pair,
    pair::{Validity, unexpired},
};
use crate::model::span::Span;

pub const BUNDLE: &str = "ca.crt";
pub const SERVING: &str = "tls";
const SIGNER: &str = "signer";
const NEXT_SIGNER: &str = "next-signer";
/// Certificates start this long before they are issued, for clients whose clocks are behind.
const BACKDATING: Span = Span::seconds(3600);

/// The Secret's data, as text.
pub type Files = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Policy {
    pub names: Vec<String>,
    pub lifetime: Span,
    pub ca_lifetime: Span,
}

pub fn pair(files: &Files, stem: &str) -> Result<Pair, Error> {
    Pair::read(file(files, &format!("{stem}.crt")), file(files, &format!("{stem}.key")))
}

pub fn file<'a>(files: &'a Files, name: &str) -> &'a str {
    files.get(name).map_or("", String::as_str)
}

/// The moment at which `sixths` of a certificate's life are over.
fn aged(validity: Validity, sixths: u32) -> Timestamp {
    let issued = BACKDATING.after(validity.from);
    let sixth = Span::between(issued, validity.until).divided_by(6);
    (0..sixths).fold(issued, |moment, _| sixth.after(moment))
}

/// What the Secret should hold now, and when to look again.
pub fn renew(stored: &Files, policy: &Policy, now: Timestamp) -> Result<(Files, Timestamp), Error> {
    let mut files = stored.clone();
    let valid =
        |files: &Files, stem| pair(files, stem).ok().map(|pair| pair.validity).filter(|validity| validity.until > now);
    let takeover = |signer: Validity, next: Validity| {
        let overlap = Span::between(aged(signer, 4), aged(signer, 5));
        overlap.after(aged(next, 0)).min(signer.until)
    };
    let signer = valid(&files, SIGNER);
    if signer.is_none_or(|signer| aged(signer, 4) <= now) && valid(&files, NEXT_SIGNER).is_none() {
        issue_authority(&mut files, policy, now)?;
    }
    if valid(&files, NEXT_SIGNER).is_some_and(|next| signer.is_none_or(|signer| takeover(signer, next) <= now)) {
        for part in ["crt", "key"] {
            let moved = files.remove(&format!("{NEXT_SIGNER}.{part}")).unwrap_or_default();
            files.insert(format!("{SIGNER}.{part}"), moved);
        }
    }
    let mut bundle = unexpired(file(&files, BUNDLE), now);
    for stem in [SIGNER, NEXT_SIGNER] {
        let missing = unexpired(file(&files, &format!("{stem}.crt")), now).into_iter().find(|it| !bundle.contains(it));
        bundle.extend(missing);
    }
    files.insert(BUNDLE.into(), bundle.concat());
    let authority = file(&files, &format!("{SIGNER}.crt")).to_owned();
    if !pair(&files, SERVING)
        .is_ok_and(|it| now < aged(it.validity, 4) && it.verify(&authority, &policy.names, now).is_ok())
    {
        issue_serving(&mut files, policy, now)?;
    }
    let signer = pair(&files, SIGNER)?.validity;
    let next_move = valid(&files, NEXT_SIGNER).map_or(aged(signer, 4), |next| takeover(signer, next));
    let due = aged(pair(&files, SERVING)?.validity, 4).min(next_move);
    Ok((files, due))
}

fn params(names: &[String], common_name: &str, lifetime: Span, now: Timestamp) -> Result<CertificateParams, Error> {
    let date = |second: i64| {
        time::OffsetDateTime::from_unix_timestamp(second).map_err(|error| Error::Unusable(error.to_string()))
    };
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = date(now.as_second())? - BACKDATING.duration();
    params.not_after = date(lifetime.after(now).as_second())?;
    Ok(params)
}

fn issue_authority(files: &mut Files, policy: &Policy, now: Timestamp) -> Result<(), Error> {
    let mut params = params(&[], &format!("Rollgate CA {}", now.as_second()), policy.ca_lifetime, now)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate()?;
    files.insert(format!("{NEXT_SIGNER}.crt"), params.self_signed(&key)?.pem());
    files.insert(format!("{NEXT_SIGNER}.key"), key.serialize_pem());
    Ok(())
}

fn issue_serving(files: &mut Files, policy: &Policy, now: Timestamp) -> Result<(), Error> {
    let signing_key = KeyPair::from_pem(file(files, &format!("{SIGNER}.key")))?;
    let issuer = Issuer::from_ca_cert_pem(file(files, &format!("{SIGNER}.crt")), signing_key)?;
    let mut params = params(&policy.names, "Rollgate", policy.lifetime, now)?;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    files.insert(format!("{SERVING}.crt"), params.signed_by(&key, &issuer)?.pem());
    files.insert(format!("{SERVING}.key"), key.serialize_pem());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy() -> Policy {
        Policy { names: vec!["rollgate.test".into()], lifetime: Span::seconds(900), ca_lifetime: Span::seconds(3600) }
    }

    #[test]
    fn a_client_or_replica_that_lags_one_renewal_still_connects() {
        let (mut files, mut now) = renew(&Files::new(), &policy(), "2030-01-01T00:00:00Z".parse().unwrap()).unwrap();
        let first_signer = files["signer.crt"].clone();
        for _ in 0..30 {
            let (next, due) = renew(&files, &policy(), now).unwrap();
            assert!(due > now && next != files);
            assert_eq!(renew(&next, &policy(), now).unwrap().0, next);
            pair(&next, SERVING).unwrap().verify(&files[BUNDLE], &policy().names, now).unwrap();
            pair(&files, SERVING).unwrap().verify(&next[BUNDLE], &policy().names, now).unwrap();
            assert!(unexpired(&next[BUNDLE], now).len() <= 2);
            (files, now) = (next, due);
        }
        assert!(!files[BUNDLE].contains(&first_signer));
    }

    #[test]
    fn any_damaged_file_is_replaced() {
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        let (files, _) = renew(&Files::new(), &policy(), now).unwrap();
        for (name, text) in &files {
            let mut damaged = files.clone();
            damaged.insert(name.clone(), text[..text.len() / 2].to_owned());
            let (repaired, _) = renew(&damaged, &policy(), now).unwrap();
            pair(&repaired, SERVING).unwrap().verify(&repaired[BUNDLE], &policy().names, now).unwrap();
        }
    }
}
