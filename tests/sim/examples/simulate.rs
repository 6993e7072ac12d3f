//! `cargo simulate [[FIRST..]END]` plays a range of seeds. `cargo simulate --seed N` prints every write of one, shrunken.
//! `cargo simulate --writes [FIRST..]END` prints every write of each, to compare two versions of the engine.
//! With `--statefulsets` in front, every story is about a StatefulSet, and not one in eight.
//! With `--guarded`, the plans also have a bake, blockers, a gate after staging, or a check of logs.

use std::{ops::Range, process::ExitCode, time::Instant};

use rollgate_sim::{Survey, Verdict, play, shrink, story::Story};

/// A story spends a quarter of its time in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MOST_FAILURES: usize = 12;

fn number(text: &str) -> Verdict<u64> {
    text.parse()
        .map_err(|_| "usage: cargo simulate [--statefulsets | --guarded] [[--writes] [FIRST..]END | --seed N]".into())
}

fn seeds(range: &str) -> Verdict<Range<u64>> {
    let (first, end) = range.split_once("..").unwrap_or(("0", range));
    Ok(number(first)?..number(end)?)
}

fn run(arguments: &[String]) -> Verdict<String> {
    let (generate, arguments): (fn(u64) -> Story, _) = match arguments {
        [flag, rest @ ..] if flag == "--statefulsets" => (Story::of_stateful_set, rest),
        [flag, rest @ ..] if flag == "--guarded" => (Story::guarded, rest),
        _ => (Story::generate, arguments),
    };
    if let [flag, seed] = arguments
        && flag == "--seed"
    {
        let story = generate(number(seed)?);
        let story = if play(&story, false).is_err() { shrink(story) } else { story };
        println!("{story}");
        return play(&story, true).map(|_| format!("seed {seed} passed"));
    }
    if let [flag, range] = arguments
        && flag == "--writes"
    {
        for seed in seeds(range)? {
            println!("seed {seed}");
            play(&generate(seed), true)?;
        }
        return Ok(format!("seeds {range} passed"));
    }
    let (range, began) = (if arguments.is_empty() { "100000".into() } else { arguments.join(" ") }, Instant::now());
    let Survey { met, coverage, .. } = Survey::of_stories(generate, seeds(&range)?, MOST_FAILURES).verdict()?;
    let (time, pairs) = (began.elapsed(), met.len());
    Ok(format!("seeds {range} passed in {time:.0?}, with {pairs} pairs of event and phase\n{coverage}"))
}

fn main() -> ExitCode {
    let result = run(&std::env::args().skip(1).collect::<Vec<_>>());
    let (Ok(text) | Err(text)) = &result;
    println!("{text}");
    ExitCode::from(u8::from(result.is_err()))
}
