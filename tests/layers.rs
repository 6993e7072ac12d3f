//! Imports go one way, and routers and kinds of workload are named only where they belong.

#[path = "layers/source.rs"]
mod source;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::LazyLock,
};

use rollgate::model::kind::Kind;
use source::{Module, Source};

static SOURCE: LazyLock<Source> = LazyLock::new(Source::read);

/// Bottom first. A module imports only from earlier rows, and so not from its own row.
type Layers = &'static [&'static [&'static str]];

#[rustfmt::skip]
const CRATE: Layers = &[
    &["model"],
    &["workloads", "traffic", "logs", "files"],
    &["effects"],
    &["engine", "import", "view"],
    &["driver", "memory", "admission"],
    &["cluster"],
    &["egress", "certs"],
    &["tasks"],
    &["worker", "server"],
    &["app"],
    &["cli"],
];

#[rustfmt::skip]
const MODEL: Layers = &[
    &["values"],
    &["plan"],
    &["marks"],
    &["revision"],
    &["crds", "validate"],
];

#[rustfmt::skip]
const SERVER: Layers = &[
    &["base"],
    &["webhook", "api", "dashboard"],
];

#[rustfmt::skip]
const ENGINE: Layers = &[
    &["pass"],
    &["record"],
    &["steering", "evidence"],
    &["gates"],
    &["pods"],
    &["config"],
    &["lifecycle"],
    &["diagnosis", "premises"],
];

/// In lower case, and without underscores.
const ROUTERS: &[&str] = &[
    "istio",
    "traefik",
    "nginx",
    "ingress",
    "httproute",
    "grpcroute",
    "virtualservice",
    "destinationrule",
    "gatewayapi",
    "gatewayclass",
    "gateway.networking",
];

// In these lists, a name that does not end in `.rs` is a module's file together with its folder.
const MAY_NAME_A_ROUTER: &[&str] =
    &["src/traffic", "src/import", "src/model/values/kind.rs", "src/model/plan/exporter.rs"];

const MAY_NAME_ANY_WORKLOAD_KIND: &[&str] = &[
    "src/model/values/workload_kind.rs",
    "src/model/values/kind.rs",
    "src/admission/kinds",
    "src/engine/pods/in_place",
    // It reads other tools' objects.
    "src/import",
];

const MAY_NAME_DAEMON_SET: &[&str] = &[
    // It defines `is_daemon_set`.
    "src/model/values/handle.rs",
];

const MAY_NAME_DEPLOYMENT: &[&str] = &[
    "src/engine/pods/replica_sets",
    "src/admission/replica_set.rs",
    // Rollgate's own server is one.
    "src/cli/installation.rs",
];

#[test]
fn the_crate_imports_only_from_lower_layers() {
    assert_none(against_the_order("crate", CRATE));
}

#[test]
fn the_model_imports_only_from_lower_layers() {
    assert_none(against_the_order("crate::model", MODEL));
}

#[test]
fn the_server_imports_only_from_lower_layers() {
    assert_none(against_the_order("crate::server", SERVER));
}

#[test]
fn the_engine_imports_only_from_lower_layers() {
    assert_none(against_the_order("crate::engine", ENGINE));
}

#[test]
fn the_model_has_no_import_cycle() {
    assert_none(cycles("crate::model"));
}

#[test]
fn the_server_has_no_import_cycle() {
    assert_none(cycles("crate::server"));
}

#[test]
fn the_engine_has_no_import_cycle() {
    assert_none(cycles("crate::engine"));
}

#[test]
fn routers_are_named_only_where_they_belong() {
    let unknown = Kind::splittable().map(|kind| kind.name().to_lowercase());
    assert_none(
        unknown
            .filter(|name| !ROUTERS.iter().any(|it| name.contains(it)))
            .map(|it| format!("add {it} to ROUTERS"))
            .collect(),
    );
    assert_none(named_routers());
}

#[test]
fn workload_kinds_are_named_only_where_they_belong() {
    assert_none(named_workload_kinds());
}

#[track_caller]
fn assert_none(mut faults: Vec<String>) {
    faults.sort();
    faults.dedup();
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

/// The child of `area` that `module` is, or is within.
fn part<'a>(area: &str, module: &'a str) -> Option<&'a str> {
    module.strip_prefix(area)?.strip_prefix("::")?.split("::").next()
}

fn against_the_order(area: &str, layers: Layers) -> Vec<String> {
    let row = |part: &str| layers.iter().position(|row| row.contains(&part));
    // A module with nothing but re-exports needs no row.
    let with_code = SOURCE.0.iter().filter(|(_, module)| !module.paths.is_empty());
    let unlisted = with_code.filter_map(|(name, _)| part(area, name)).filter(|part| row(part).is_none());
    let mut faults: Vec<String> = unlisted.map(|part| format!("{area}::{part} is missing from its table")).collect();
    let absent = layers.concat().into_iter().filter(|part| !SOURCE.0.contains_key(&format!("{area}::{part}")));
    faults.extend(absent.map(|part| format!("{area}::{part} is in a table, and does not exist")));
    for (from, to) in SOURCE.imports() {
        let Some((own, other)) = part(area, from).zip(part(area, to)).filter(|(own, other)| own != other) else {
            continue;
        };
        if row(own).zip(row(other)).is_some_and(|(own, other)| own <= other) {
            faults.push(format!("{} imports {to}, and {other} does not come before {own}", SOURCE.0[from].file));
        }
    }
    faults
}

/// The shortest cycle through each file that is on one.
fn cycles(area: &str) -> Vec<String> {
    let is_within = |module: &str| module == area || part(area, module).is_some();
    let mut imported = BTreeMap::<&str, Vec<&str>>::new();
    for (from, to) in SOURCE.imports().into_iter().filter(|(from, to)| is_within(from) && is_within(to)) {
        let (from, to) = (&SOURCE.0[from].file, &SOURCE.0[to].file);
        imported.entry(from).or_default().extend((from != to).then_some(to.as_str()));
    }
    let cycle_through = |start: &str| {
        let (mut trails, mut seen) = (VecDeque::from([(start, start.to_owned())]), Vec::new());
        while let Some((file, trail)) = trails.pop_front() {
            for &next in imported.get(file).into_iter().flatten() {
                let trail = format!("{trail} > {next}");
                if next == start {
                    return Some(trail);
                }
                if !seen.contains(&next) {
                    seen.push(next);
                    trails.push_back((next, trail));
                }
            }
        }
        None
    };
    imported.keys().copied().filter_map(cycle_through).collect()
}

fn is_among(file: &str, places: &[&str]) -> bool {
    places
        .iter()
        .filter_map(|place| file.strip_prefix(place))
        .any(|rest| ["", ".rs"].contains(&rest) || rest.starts_with('/'))
}

fn named_routers() -> Vec<String> {
    let names_router = |word: &&String| {
        let plain = word.to_lowercase().replace('_', "");
        // In lower case, a gateway is a probe's way in through any router.
        word.contains("Gateway") || ROUTERS.iter().any(|router| plain.contains(router))
    };
    let mut faults = Vec::new();
    for Module { file, words, .. } in SOURCE.0.values() {
        if !is_among(file, MAY_NAME_A_ROUTER) {
            faults.extend(words.iter().filter(names_router).map(|word| format!("{file} names a router: {word}")));
        }
    }
    faults
}

fn named_workload_kinds() -> Vec<String> {
    let mut faults = Vec::new();
    for Module { file, words, .. } in SOURCE.0.values() {
        // As a variant, or as a whole string.
        let has_variant = |name: &str| words.iter().any(|word| word.trim_matches('"') == name);
        for (name, is_named, allowed) in [
            ("is_daemon_set", words.iter().any(|word| word == "is_daemon_set"), MAY_NAME_DAEMON_SET),
            ("Kind::DaemonSet", has_variant("DaemonSet"), MAY_NAME_DAEMON_SET),
            ("Kind::Deployment", has_variant("Deployment"), MAY_NAME_DEPLOYMENT),
        ] {
            if is_named && !is_among(file, allowed) && !is_among(file, MAY_NAME_ANY_WORKLOAD_KIND) {
                faults.push(format!("{file} has {name}; ask the kind's facts or its handler"));
            }
        }
    }
    faults
}

/// Public paths whose items are defined elsewhere.
#[expect(unused_imports, reason = "they only have to compile")]
mod public_paths {
    mod model {
        use rollgate::model::{
            alert::{Alert, Format, Message, Occasion, Severity, Unsent},
            amount::Amount,
            analysis::{Analysis, Check, CheckStatus, Limit, Mode, OnNoData, Sample, SecretRef, Verdict},
            callback::{Callback, Finding, PATH, Report, Stage, subject, token, token_hash},
            compare::{Compare, Conclusion, Evidence, Tally},
            custom_router::{CustomRouter, Layout, unknown_route},
            decision::{Action, Decision, LONGEST_REASON, Refusal, User},
            handle::Handle,
            hash::{bare_template, template_hash, text_hash, value_hash},
            hey::{Load, parse},
            hold::{Exemption, Hold, REJECTION_PREFIX, Rejection},
            hook::{Hook, HookStatus, HookType},
            json::{Json, one_line, to_text, to_value},
            kind::Kind,
            marks::{
                BYPASS, CANARY_OF, CATCH_UP_UNTIL, CHECK, CONFIG, CONFIG_UNDONE, COPIED_METADATA, COPY_FOR, COPY_OF,
                GATED, HELD, HISTORY_OWNERS, HOLD, MANAGED, MANAGER, MOST_SPLITS, ORIGINAL, OWNERS, PHASE, PIN, PLAN,
                PLAN_CHANGE, POD_HASH, Pin, READABLE, RELEASE, RELEASE_MANAGER, RELEASE_WITH, REVISION_HASH,
                REVISION_OF, RUNNABLE, SIZE, SPLIT, Size, VAR, WAITING_FOR, WORKLOAD, copy, is_mark, owners_of, splits,
                strip, workloads,
            },
            meta::Meta,
            names::{
                baseline_service, canary_pod_hash, canary_service, companion, event, flagger_gate, hashed, is_kind,
                is_label, is_object_name, is_path_segment, is_service_name, job, label, revision,
            },
            plan::{Capacity, FastTrack, Gate, Gates, OnDeadline, Plan, PlanStatus, RolloutPlan},
            promql::{Selectors, Side as _, builtin, requests, rise},
            revision::{Revision, RevisionSpec, RolloutRevision, Shortcut, UNFINISHED, WorkloadRef},
            routing::{
                COOKIE_HEADER, CookieMatch, HandBack, MOST_MATCHES, MOST_MIRRORS, Match, Mirror, PathMatch, PathType,
                RouteRef, SplitBy, Sticky, Traffic, ValueMatch, ValueType,
            },
            schedule::{Day, Freeze, Window, next_chance, time_of_day},
            selector::{Expression, Labels, Selector},
            source::{Builtin, Counters, Exporter, HIGHEST_RATE, Job, Preset, Probe, Prometheus, Protocol, Web},
            span::{Span, SpanError},
            split::{Share, Split},
            status::{
                ChosenNodes, Clock, Condition, Delay, DelayReason, Entry, Outcome, Phase, PlanCopy, Progress,
                ReachedGate, RevisionStatus, RouteTarget, Side as _, Together, TrafficTargets,
            },
            step::{NodeRule, Step},
            template::{FACTS, Values, fill, look_back, url_encoded},
            validate::{InvalidPlan, check_bare_gates, is_url, read_plan},
        };
    }

    mod engine {
        use rollgate::engine::{
            Baseline, Change, Event, JobRun, Measurement, Next, Observed, Pace, Probing, Query, Reading, Task, Turn,
            Work, Write, decide,
            diagnosis::{Diagnosis, diagnose},
            plan_status::wanted,
        };
    }

    mod server {
        use rollgate::server::{
            flagger::{Flagger, Loads},
            health::router,
            listen::{Stage, reached, serve, tls},
            openapi::document,
        };
    }
}
