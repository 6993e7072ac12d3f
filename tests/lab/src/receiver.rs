//! A server for hooks, which records each call and answers as it is told to.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use rustls::{
    RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde_json::Value;

use crate::process::lock;

#[derive(Clone, Debug)]
pub struct Call {
    pub path: String,
    pub query: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Call {
    pub fn read(stream: &mut impl BufRead) -> Result<Self> {
        let head: Vec<String> =
            stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let headers = head
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let (headers, mut body) = (headers.collect::<BTreeMap<_, _>>(), String::new());
        stream.take(headers.get("content-length").map_or(Ok(0), |length| length.parse())?).read_to_string(&mut body)?;
        let target = head.first().and_then(|line| line.split(' ').nth(1)).context("no request")?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Ok(Self { path: path.to_owned(), query: query.to_owned(), headers, body })
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// Empty if the call has none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

/// Makes a body from the number of calls so far.
type Page = Box<dyn Fn(usize) -> String + Send>;

/// Makes a status, header lines and a body from the call.
type Handler = Box<dyn FnMut(&Call) -> (u16, &'static str, String) + Send>;

#[derive(Default)]
struct State {
    handlers: BTreeMap<String, Handler>,
    calls: Vec<Call>,
    answers: BTreeMap<String, Option<u16>>,
    bodies: BTreeMap<String, Page>,
    unanswered: Vec<Box<dyn Send>>,
}

pub struct Receiver {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Receiver {
    /// On an address that the lab's installation allows. It answers 200 until it is told otherwise.
    pub fn start() -> Result<Self> {
        Self::listen(None)
    }

    /// Also returns the certificate to trust.
    pub fn start_tls() -> Result<(Self, String)> {
        Self::start_tls_as("10.2.0.2", None)
    }

    /// With a certificate for `host`. With `client`, it admits only callers that show that certificate.
    pub fn start_tls_as(host: &str, client: Option<&str>) -> Result<(Self, String)> {
        let issued = rcgen::generate_simple_self_signed([host.to_owned()])?;
        let provider = rustls::crypto::CryptoProvider::get_default().context("the lab has not started")?;
        let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let key = rustls::pki_types::PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
        let verifier = match client {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add(CertificateDer::from_pem_slice(pem.as_bytes())?)?;
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
            }
        };
        let config = builder
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![issued.cert.der().clone()], key.into())?;
        Ok((Self::listen(Some(Arc::new(config)))?, issued.cert.pem()))
    }

    fn listen(tls: Option<Arc<ServerConfig>>) -> Result<Self> {
        let (listener, state) = (TcpListener::bind("10.2.0.2:0")?, Arc::<Mutex<State>>::default());
        let receiver = Self { address: listener.local_addr()?, state: state.clone() };
        let accept = move |stream| match &tls {
            Some(config) => serve(StreamOwned::new(ServerConnection::new(config.clone())?, stream), &state),
            None => serve(stream, &state),
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(accept(stream))));
        Ok(receiver)
    }

    pub fn url(&self, name: &str) -> String {
        format!("http://{}/{name}", self.address)
    }

    /// With no status, calls are left hanging.
    pub fn answer(&self, name: &str, status: Option<u16>) {
        lock(&self.state).answers.insert(format!("/{name}"), status);
    }

    pub fn serve(&self, name: &str, page: impl Fn(usize) -> String + Send + 'static) {
        lock(&self.state).bodies.insert(format!("/{name}"), Box::new(page));
    }

    /// For an answer that depends on the call. Each header line ends with CR LF.
    pub fn handle(&self, name: &str, handler: impl FnMut(&Call) -> (u16, &'static str, String) + Send + 'static) {
        lock(&self.state).handlers.insert(format!("/{name}"), Box::new(handler));
    }

    /// Waits for the call with this index.
    #[track_caller]
    pub fn await_call(&self, name: &str, index: usize) -> Call {
        crate::until(&format!("call {index} of {name}"), || self.calls(name).len() > index);
        self.calls(name).swap_remove(index)
    }

    pub fn calls(&self, name: &str) -> Vec<Call> {
        lock(&self.state).calls.iter().filter(|call| call.path == format!("/{name}")).cloned().collect()
    }
}

fn serve(mut stream: impl Read + Write + Send + 'static, state: &Mutex<State>) -> Result<()> {
    let call = Call::read(&mut BufReader::new(&mut stream))?;
    let mut state = lock(state);
    let answer = state.answers.get(&call.path).copied().unwrap_or(Some(200));
    let body = state.bodies.get(&call.path).map_or("because".into(), |page| page(state.calls.len()));
    let handled = state.handlers.get_mut(&call.path).map(|handler| handler(&call));
    let (answer, headers, body) =
        handled.map_or((answer, "", body), |(status, headers, body)| (Some(status), headers, body));
    state.calls.push(call);
    match answer {
        Some(status) => {
            write!(stream, "HTTP/1.0 {status} Answer\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())?
        }
        None => state.unanswered.push(Box::new(stream)),
    }
    Ok(())
}
