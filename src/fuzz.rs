//! Seeded mutations of valid input for each of our parsers. `ROLLGATE_FUZZ_ROUNDS` multiplies the length of every seeded test.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    admission::{Hook, wire::Review},
    egress::guard::Allowed,
    files,
    import::{self, Defaults},
    model::{
        amount::Amount, callback, custom_router::CustomRouter, decision::Action, handle::Handle, json::to_value,
        span::Span, template, validate::read_plan,
    },
    server::flagger::hey,
    view::stages,
    workloads::config,
};

const PIECES: [&str; 30] = [
    "",
    " ",
    "\n",
    "\0",
    "é",
    "🦀",
    "\"",
    "'",
    "\\",
    "{{",
    "}}",
    "{",
    "[",
    "]",
    ",",
    "-",
    ".",
    "/",
    ":",
    "%",
    "=~",
    "&a ",
    "*a",
    "0",
    "-1",
    "4294967295",
    "18446744073709551616",
    "1e999",
    "null",
    "99999999999h",
];

pub fn rounds(usual: u64) -> u64 {
    usual * std::env::var("ROLLGATE_FUZZ_ROUNDS").map_or(1, |factor| factor.parse().unwrap())
}

fn mutated(text: &str, random: &mut Rng) -> String {
    let mut letters: Vec<char> = text.chars().collect();
    for _ in 0..random.usize(1..4) {
        let from = random.usize(..=letters.len());
        let word = letters[from..].iter().take_while(|it| it.is_alphanumeric()).count();
        let until = (from + if random.bool() { word } else { random.usize(..3) }).min(letters.len());
        let own = letters.iter().skip(random.usize(..=letters.len())).take(random.usize(..8)).collect();
        let piece: String = if random.u8(..4) == 0 { own } else { PIECES[random.usize(..PIECES.len())].into() };
        letters.splice(from..until, piece.chars());
    }
    letters.into_iter().collect()
}

/// `check` says whether the input was accepted. Some must be and some must not, or the run has shown little.
fn fuzz(usual: u64, samples: &[&str], check: impl Fn(&str) -> bool + std::panic::RefUnwindSafe) {
    let accepted = (0..rounds(usual)).filter(|seed| {
        let mut random = Rng::with_seed(*seed);
        let input = mutated(samples[random.usize(..samples.len())], &mut random);
        std::panic::catch_unwind(|| check(&input)).unwrap_or_else(|_| panic!("seed {seed} fails on {input:?}"))
    });
    assert!((1..rounds(usual)).contains(&(accepted.count() as u64)));
}

#[test]
fn what_is_read_is_written_back_the_same() {
    fuzz(5000, &["1h30m", "1.5s", "250ms", "90d", "0"], |text| {
        text.parse::<Span>().inspect(|span| assert_eq!(span.to_string().parse().ok(), Some(*span))).is_ok()
    });
    fuzz(5000, &["25%", "100%"], |text| {
        let amount = serde_json::from_value::<Amount>(json!(text));
        amount
            .inspect(|it| assert!(it.of(7) <= 7 && serde_json::from_value::<Amount>(to_value(it)).unwrap() == *it))
            .is_ok()
    });
    fuzz(5000, &["deploy/web", "daemonsets.apps/agent", "web"], |text| {
        Handle::parse(text).inspect(|it| assert_eq!(Handle::parse(&it.spelled()).as_ref(), Some(it))).is_some()
    });
    fuzz(5000, &["confirm-step"], |text| text.parse::<Action>().inspect(|it| assert_eq!(it.to_string(), text)).is_ok());
}

#[test]
fn short_texts_are_read_or_refused() {
    fuzz(5000, &["hey -z 1m -q 10 -c 2 -H 'A: b' -d x http://web.shop:80/a?b"], |text| hey::parse(text).is_ok());
    fuzz(5000, &["10.0.0.0/8", "*.shop.test", "fd00::/8"], |text| text.parse::<Allowed>().is_ok());
    fuzz(5000, &[&callback::token("shop", "web.ds-1", "seed")], |text| callback::subject(text).is_some());
    fuzz(5000, &["rate(a[5m:1m] offset 1h)"], |text| template::look_back(text) > Span::ZERO);
    fuzz(5000, &["configmap/a=a-1"], |text| !config::parse(text).is_empty());
    let router = json!({"kind": "Split", "apiVersion": "a.test/v1", "resource": "splits",
                        "layout": {"backends": ["a[].b"], "service": "ref.name", "weight": "weight"}});
    fuzz(2000, &[&router.to_string()], |text| text.parse::<CustomRouter>().is_ok());
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "userInfo": {}, "object": {}}});
    fuzz(2000, &[&review.to_string()], |text| Review::read_for(Hook::Workload, text.as_bytes()).is_ok());
}

#[test]
fn a_valid_plan_stays_valid_when_it_is_stored() {
    let queried = json!({"spec": {"vars": {"limit": "5"}, "steps": [{"weight": 50, "increment": 10, "match": [{"headers": [{"name": "a", "value": "b"}]}]}],
        "traffic": {"routes": [{"kind": "HTTPRoute"}]}, "freezes": [{"reason": "x", "until": "2030-03-01T06:00:00Z"}],
        "gates": {"confirmRollout": {"windows": [{"days": ["Mon"], "from": "09:00", "until": "16:00", "timeZone": "Europe/Berlin"}]}},
        "analysis": {"checks": [{"name": "a", "max": "{{ vars.limit }}", "prometheus": {"address": "http://p", "query": "up{a=\"{{ canary.hash }}\"}[{{ interval }}]"}}]}}});
    fuzz(3000, &[&queried.to_string()], |text| {
        let Ok(plan) = read_plan(&serde_json::from_str::<Value>(text).unwrap_or(json!({"spec": 1}))["spec"]) else {
            return false;
        };
        assert_eq!(read_plan(&to_value(&plan)).unwrap().outline(), plan.outline());
        assert!(stages::of_plan(&plan, Some(u32::MAX)).len() > plan.steps.len());
        true
    });
}

#[test]
fn an_import_gives_a_valid_plan_or_a_cause() {
    let samples = [
        include_str!("../tests/import/flagger.yaml"),
        include_str!("../tests/import/argo.yaml"),
        include_str!("../tests/import/kruise.yaml"),
    ];
    let defaults = Defaults { flagger_provider: "istio".into(), prometheus: "http://prometheus".into() };
    fuzz(1000, &samples, |text| {
        let Ok(documents) = files::read("in.yaml", text.as_bytes()) else { return false };
        for converted in import::convert(&documents, &defaults) {
            assert!(
                converted
                    .objects
                    .first()
                    .map_or(!converted.remarks.is_empty(), |plan| read_plan(&plan["spec"]).is_ok())
            );
        }
        true
    });
}
