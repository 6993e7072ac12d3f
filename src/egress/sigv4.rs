//! Amazon's Signature Version 4. Its own crate would add two dozen others, and a second SHA-256.

use std::collections::BTreeSet;

use http::{
    HeaderValue, Request,
    header::{AUTHORIZATION, HOST},
};
use jiff::Timestamp;
use ring::{digest, hmac};

use super::{Failure, failure, hex};
use crate::model::template::url_encoded;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";

#[derive(Clone)]
pub(crate) struct Signer {
    pub region: String,
    pub key_id: String,
    pub secret: String,
    pub session_token: Option<String>,
}

impl Signer {
    /// Signs every header that the request has by now.
    pub fn sign(&self, request: &mut Request<String>, service: &str, now: Timestamp) -> Result<(), Failure> {
        let value = |text: &str| {
            HeaderValue::try_from(text).map_err(|_| failure("an AWS key cannot be a header; keep each on one line"))
        };
        let moment = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let host = value(request.uri().authority().map_or("", |authority| authority.as_str()))?;
        let headers = request.headers_mut();
        headers.remove(AUTHORIZATION);
        headers.entry(HOST).or_insert(host);
        headers.insert("x-amz-date", value(&moment)?);
        if let Some(token) = &self.session_token {
            headers.insert("x-amz-security-token", value(token)?);
        }
        let (canonical, names) = canonical(request);
        let scope = [&now.strftime("%Y%m%d").to_string(), &self.region, service, "aws4_request"];
        let text = format!("{ALGORITHM}\n{moment}\n{}\n{}", scope.join("/"), sha256(&canonical));
        let mac = |key: Vec<u8>, part: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        };
        let signature = hex(&mac(scope.into_iter().fold(format!("AWS4{}", self.secret).into_bytes(), mac), &text));
        let credential = format!("{}/{}", self.key_id, scope.join("/"));
        let header = format!("{ALGORITHM} Credential={credential}, SignedHeaders={names}, Signature={signature}");
        request.headers_mut().insert(AUTHORIZATION, value(&header)?);
        Ok(())
    }
}

fn sha256(text: &str) -> String {
    hex(digest::digest(&digest::SHA256, text.as_bytes()).as_ref())
}

/// The request as it is hashed, and the names of its headers.
fn canonical(request: &Request<String>) -> (String, String) {
    let names: BTreeSet<&str> = request.headers().keys().map(|name| name.as_str()).collect();
    let line = |name: &&str| {
        let tidy =
            |it: &HeaderValue| String::from_utf8_lossy(it.as_bytes()).split_whitespace().collect::<Vec<_>>().join(" ");
        format!("{name}:{}\n", request.headers().get_all(*name).iter().map(tidy).collect::<Vec<_>>().join(","))
    };
    let headers: String = names.iter().map(line).collect();
    let names = Vec::from_iter(names).join(";");
    let (path, query) = (canonical_path(request.uri().path()), canonical_query(request.uri().query().unwrap_or("")));
    (format!("{}\n{path}\n{query}\n{headers}\n{names}\n{}", request.method(), sha256(request.body())), names)
}

/// What is escaped in a path is escaped again.
fn canonical_path(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(url_encoded(segment)),
        }
    }
    format!("/{}{}", segments.join("/"), if path.ends_with('/') && !segments.is_empty() { "/" } else { "" })
}

fn canonical_query(query: &str) -> String {
    let escaped_once = |text: &str| text.split('%').map(url_encoded).collect::<Vec<_>>().join("%");
    let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut pairs: Vec<_> = pairs.map(|(name, value)| [name, value].map(escaped_once)).collect();
    pairs.sort();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signature(request: http::request::Builder, body: &str, session_token: Option<&str>) -> String {
        let signer = Signer {
            region: "us-east-1".into(),
            key_id: "AKIDEXAMPLE".into(),
            secret: "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY".into(),
            session_token: session_token.map(Into::into),
        };
        let mut request = request.body(body.to_owned()).unwrap();
        signer.sign(&mut request, "service", "2015-08-30T12:36:00Z".parse().unwrap()).unwrap();
        let header = request.headers()[AUTHORIZATION].to_str().unwrap();
        assert!(
            header.starts_with("AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, ")
        );
        header.rsplit_once(", Signature=").unwrap().1.to_owned()
    }

    /// The expected values are those of Amazon's signing test suite.
    #[test]
    fn the_published_vectors_match() {
        let get = |target: &str| Request::get(format!("https://example.amazonaws.com{target}"));
        for (request, expected) in [
            (get("/"), "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"),
            (get("/example1/example2/../.."), "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"),
            (get("//example//"), "9a624bd73a37c9a373b5312afbebe7a714a789de108f0bdfe846570885f57e84"),
            (get("/?Param2=value2&Param1=value1"), "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500"),
            (
                get("/?Param-3=Value3&Param=Value2&%E1%88%B4=Value1"),
                "371d3713e185cc334048618a97f809c9ffe339c62934c032af5a0e595648fcac",
            ),
            (
                get("/").header("My-Header1", " value1").header("My-Header2", r#" "a   b   c""#),
                "acc3ed3afb60bb290fc8d2dd0098b9911fcaa05412b367055dee359757a9c736",
            ),
            (
                get("/").header("My-Header1", "value2").header("My-Header1", "value2").header("My-Header1", "value1"),
                "c9d5ea9f3f72853aea855b47ea873832890dbdd183b4468f858259531a5138ea",
            ),
        ] {
            assert_eq!(signature(request, "", None), expected);
        }
        assert_eq!(
            signature(get("/"), "", Some("6e86291e8372ff2a2260956d9b8aae1d763fbf315fa00fa31553b73ebf194267")),
            "07ec1639c89043aa0e3e2de82b96708f198cceab042d4a97044c66dd9f74e7f8"
        );
        let form = get("/").method("POST").header("content-type", "application/x-www-form-urlencoded");
        let form = form.header("content-length", "13").header("x-amz-content-sha256", sha256("Param1=value1"));
        assert_eq!(
            signature(form, "Param1=value1", None),
            "d3875051da38690788ef43de4db0d8f280229d82040bfac253562e56c3f20e0b"
        );
        assert_eq!(canonical_path("/functions/arn%3Aaws"), "/functions/arn%253Aaws");
    }
}
