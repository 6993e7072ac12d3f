//! Admission while the HTTP API of the same replica is abused.

use std::{
    io::{BufReader, Write},
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use rollgate_lab::{server::address, token, wire};

use crate::{
    Bench, admission,
    table::{self, Samples},
    usage,
};

const FLOODERS: usize = 32;
const MOST_REQUESTS: usize = 100_000;

pub fn run(bench: &Bench) {
    let (server, (request, _)) = (&bench.lab.server, admission::request(bench, "flood"));
    let authorities = server.authorities();
    let connect = |replica, port| wire::connect_tls(&address(replica, port), &authorities).unwrap();
    let valid = format!("Authorization: Bearer {}", token(&bench.lab.sandbox, "alice"));
    let hold = |opening: &[u8]| {
        let mut stream = connect(1, 8444);
        stream.write_all(opening).and_then(|()| stream.flush()).map(|()| stream).unwrap()
    };
    let mut held: Vec<_> =
        (0..100).map(|_| hold(&wire::request("GET /api/v1/revisions?watch=true", &valid, ""))).collect();
    held.extend(
        (0..bench.size(350, 10)).map(|_| hold(format!("GET / HTTP/1.1\r\nFiller: {}", "x".repeat(30_000)).as_bytes())),
    );
    let (is_over, refused) = (AtomicBool::new(false), AtomicUsize::new(0));
    let flood = || {
        while !is_over.load(Relaxed) && refused.load(Relaxed) < MOST_REQUESTS {
            let guess = format!("Authorization: Bearer {}", fastrand::u128(..));
            let reply = wire::exchange(connect(1, 8444), &wire::request("GET /api/v1/revisions", &guess, "")).unwrap();
            assert!([401, 429].contains(&reply.code), "{reply:?}");
            refused.fetch_add(1, Relaxed);
        }
    };
    // The other replica feels the same busy machine, and not the flood.
    let (mut streams, mut samples) =
        ([1, 2].map(|it| BufReader::new(connect(it, 8443))), [(); 2].map(|()| Samples::default()));
    std::thread::scope(|threads| {
        (0..FLOODERS).for_each(|_| drop(threads.spawn(flood)));
        for _ in 0..bench.size(1000, 5) {
            for (stream, samples) in streams.iter_mut().zip(&mut samples) {
                samples.time(|| admission::ask(stream, &request));
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        is_over.store(true, Relaxed);
    });
    table::medians("A review during a flood of the API, against the other replica", "ms", &samples[0], &samples[1]);
    table::tails("The same", &samples[0], &samples[1]);
    let what = format!(
        "Peak memory, with {} slow clients and requests for streams, and {} bad tokens",
        held.len(),
        refused.into_inner()
    );
    table::plain(&what, &format!("{:.1} MiB", usage::memory(server.process_id(1), "VmHWM")));
}
