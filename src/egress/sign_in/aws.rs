//! Keys for Amazon's services: the Secret's own, or those that STS gives for Rollgate's web identity.

use std::path::Path;

use jiff::Timestamp;

use super::desk::{Desk, Grant, Pass, is_token};
use crate::{
    egress::{Failure, credentials::Credentials, failure, sigv4::Signer},
    model::names::is_service_name,
};

const ROLE: &str = "aws_role_arn";
const KEY_ID: &str = "aws_access_key_id";

pub(super) fn names_role(credentials: &Credentials) -> bool {
    credentials.key(ROLE).is_some()
}

/// It becomes part of a host name.
fn region(credentials: &Credentials) -> Result<String, Failure> {
    let region = Some(credentials.required("aws_region")?).filter(|region| is_service_name(region));
    region.map(str::to_owned).ok_or_else(|| failure("aws_region must be a region's name, such as eu-west-1"))
}

pub(super) fn with_keys(credentials: &Credentials) -> Result<Grant, Failure> {
    let signer = Signer {
        region: region(credentials)?,
        key_id: credentials.required(KEY_ID)?.to_owned(),
        secret: credentials.required("aws_secret_access_key")?.to_owned(),
        session_token: credentials.key("aws_session_token").map(str::to_owned),
    };
    let texts = [&signer.key_id, &signer.secret].into_iter().chain(&signer.session_token);
    if !texts.map(String::as_str).all(|text| is_token(&text)) {
        return Err(failure("an AWS key is empty or too long, or has spaces; copy it again"));
    }
    Ok(Grant { pass: Pass::Aws(signer), lifetime: None })
}

pub(super) async fn assume_role(desk: &mut Desk<'_>, token_file: Option<&Path>) -> Result<Grant, Failure> {
    if desk.credentials.key(KEY_ID).is_some() {
        return Err(failure(format!("the Secret has both {ROLE} and {KEY_ID}; remove one")));
    }
    let region = region(desk.credentials)?;
    let file = token_file.ok_or_else(|| failure("Rollgate has no web identity; set the chart's aws.webIdentity"))?;
    // The kubelet replaces the file before its token expires.
    let token = std::fs::read_to_string(file);
    let token = token.map_err(|error| failure(format!("cannot read Rollgate's web identity: {error}")))?;
    desk.credentials.hide(token.trim().to_owned());
    let form = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", desk.credentials.required(ROLE)?),
        ("RoleSessionName", "rollgate"),
        ("WebIdentityToken", token.trim()),
    ];
    let url = desk.credentials.key("aws_sts_url").map_or_else(|| sts_url(&region), str::to_owned);
    let reply = desk.post(&url, &form, None).await?;
    if !reply.status.is_success() {
        let text = desk.credentials.redact(&reply.body);
        let details = ["Code", "Message"].into_iter().filter_map(|name| element(&text, name));
        let details: String = details.map(|text| format!(": {text}")).collect();
        return Err(failure(format!("STS answered {}{details}", reply.status)));
    }
    session(&String::from_utf8_lossy(&reply.body), region)
        .ok_or_else(|| failure("the reply is not one of STS; check aws_sts_url"))
}

fn sts_url(region: &str) -> String {
    format!("https://sts.{region}.amazonaws.com{}/", if region.starts_with("cn-") { ".cn" } else { "" })
}

fn session(xml: &str, region: String) -> Option<Grant> {
    let xml = element(xml, "Credentials")?;
    let field = |name| element(xml, name).filter(is_token).map(str::to_owned);
    let left = field("Expiration")?.parse::<Timestamp>().ok()?.duration_since(Timestamp::now());
    let (key_id, secret, token) = (field("AccessKeyId")?, field("SecretAccessKey")?, field("SessionToken")?);
    let signer = Signer { region, key_id, secret, session_token: Some(token) };
    Some(Grant { pass: Pass::Aws(signer), lifetime: Some(left.try_into().unwrap_or_default()) })
}

/// STS gives these elements no attributes, and its keys have no character that XML escapes.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_region_has_its_own_sts() {
        assert_eq!(sts_url("eu-west-1"), "https://sts.eu-west-1.amazonaws.com/");
        assert_eq!(sts_url("cn-north-1"), "https://sts.cn-north-1.amazonaws.com.cn/");
    }
}
