//! An HTTP proxy that only tunnels, and only to the targets that it was given.

use std::{
    io::{self, BufReader, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{process::lock, receiver::Call};

pub struct Proxy {
    pub address: SocketAddr,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    /// `login` is `USER:PASSWORD`. Each target is what a client may ask for, and the address that it then gets.
    pub fn start(login: &str, targets: Vec<(String, String)>) -> Result<Self> {
        let (listener, asked) = (TcpListener::bind("10.3.0.2:0")?, Arc::<Mutex<Vec<String>>>::default());
        let proxy = Self { address: listener.local_addr()?, asked: asked.clone() };
        let authorization = format!("Basic {}", STANDARD.encode(login));
        let accept = move |mut client: TcpStream| -> Result<()> {
            let call = Call::read(&mut BufReader::new(&client))?;
            lock(&asked).push(call.path.clone());
            let (status, server) = match targets.iter().find(|(name, _)| *name == call.path) {
                _ if call.header("proxy-authorization") != authorization => (407, None),
                Some((_, address)) => (200, Some(TcpStream::connect(address)?)),
                None => (403, None),
            };
            client.write_all(format!("HTTP/1.1 {status} Answer\r\n\r\n").as_bytes())?;
            let Some(server) = server else { return Ok(()) };
            for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
                std::thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            }
            Ok(())
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(accept(client))));
        Ok(proxy)
    }

    /// The targets that were asked for since the last time.
    pub fn take_asked(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.asked))
    }
}
