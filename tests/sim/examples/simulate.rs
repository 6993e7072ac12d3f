//! `cargo simulate [COUNT]` plays that many seeds. `cargo simulate --seed N` prints every write of one, shrunken.

use std::{process::ExitCode, time::Instant};

use rollgate_sim::{play, shrink, story::Story, survey};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let began = Instant::now();
    let count = |count: u64| {
        survey(0..count).map(|met| {
            format!("{count} seeds passed in {:.0?}, with {} pairs of event and phase", began.elapsed(), met.len())
        })
    };
    let result = match (arguments.as_slice(), arguments.last().map(|number| number.parse())) {
        ([], _) => count(100_000),
        ([_], Some(Ok(number))) => count(number),
        ([flag, _], Some(Ok(seed))) if flag == "--seed" => {
            let story = Story::generate(seed);
            let story = if play(&story, false).is_err() { shrink(story) } else { story };
            println!("{story}");
            play(&story, true).map(|_| format!("seed {seed} passed"))
        }
        _ => Err("usage: cargo simulate [COUNT | --seed N]".into()),
    };
    let (Ok(text) | Err(text)) = &result;
    println!("{text}");
    ExitCode::from(u8::from(result.is_err()))
}
