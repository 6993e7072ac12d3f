//! A server for hooks, which records each call and answers as it is told to.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::lock;

#[derive(Clone, Debug)]
pub struct Call {
    pub path: String,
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
        stream.take(headers.get("content-length").context("no length")?.parse()?).read_to_string(&mut body)?;
        Ok(Self {
            path: head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().to_owned(),
            headers,
            body,
        })
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

#[derive(Default)]
struct State {
    calls: Vec<Call>,
    answers: BTreeMap<String, Option<u16>>,
    unanswered: Vec<TcpStream>,
}

pub struct Receiver {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Receiver {
    /// On an address that the lab's installation allows. It answers 200 until it is told otherwise.
    pub fn start() -> Result<Self> {
        let (listener, state) = (TcpListener::bind("10.2.0.2:0")?, Arc::<Mutex<State>>::default());
        let receiver = Self { address: listener.local_addr()?, state: state.clone() };
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(serve(stream, &state))));
        Ok(receiver)
    }

    pub fn url(&self, name: &str) -> String {
        format!("http://{}/{name}", self.address)
    }

    /// With no status, calls are left hanging.
    pub fn answer(&self, name: &str, status: Option<u16>) {
        lock(&self.state).answers.insert(format!("/{name}"), status);
    }

    pub fn calls(&self, name: &str) -> Vec<Call> {
        lock(&self.state).calls.iter().filter(|call| call.path == format!("/{name}")).cloned().collect()
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> Result<()> {
    let call = Call::read(&mut BufReader::new(&stream))?;
    let mut state = lock(state);
    let answer = state.answers.get(&call.path).copied().unwrap_or(Some(200));
    state.calls.push(call);
    match answer {
        Some(status) => write!(stream, "HTTP/1.0 {status} Answer\r\nContent-Length: 7\r\n\r\nbecause")?,
        None => state.unanswered.push(stream),
    }
    Ok(())
}
