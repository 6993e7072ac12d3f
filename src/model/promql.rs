//! The queries that Rollgate writes itself. Canary and stable share a workload name, so they select by Service or hash.

use serde::Serialize;

use super::{
    source::{Builtin, Exporter},
    span::Span,
};

/// A counter that was last scraped longer before a window than this counts as new.
const MEMORY: &str = "10m";

/// The canary or stable. All three are DNS labels, which need no escaping.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub namespace: &'a str,
    pub hash: &'a str,
    pub service: &'a str,
}

/// The counters of one side. Each list has a selector for each way in which scrapers label the same series.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Selectors {
    pub total: Vec<String>,
    /// The bad requests among them, or the good ones.
    pub part: Vec<String>,
    pub is_bad: bool,
}

struct Series {
    counter: &'static str,
    buckets: &'static str,
    millis_in_unit: f64,
    matchers: Vec<String>,
    /// A request that its client gave up on is none.
    successes: &'static [&'static str],
}

impl Series {
    fn of(exporter: Exporter, Side { namespace, hash, service }: Side<'_>) -> Self {
        let pods = [("namespace", "pod"), ("kubernetes_namespace", "kubernetes_pod_name")]
            .map(|(space, pod)| format!(r#"{space}="{namespace}",{pod}=~".+-{hash}-.+""#));
        // The name of a DaemonSet's pod has no hash.
        let pods = [&pods[..], &[format!(r#"namespace="{namespace}",controller_revision_hash="{hash}""#)]].concat();
        // The Prometheus Operator renames a label that clashes with its own.
        let prefixes = ["", "exported_"];
        match exporter {
            Exporter::Istio => Self {
                counter: "istio_requests_total",
                buckets: "istio_request_duration_milliseconds_bucket",
                millis_in_unit: 1.0,
                matchers: pods.iter().map(|pod| format!(r#"reporter="destination",{pod}"#)).collect(),
                successes: &[r#"response_code!~"5..|0""#],
            },
            Exporter::Traefik => Self {
                counter: "traefik_service_requests_total",
                buckets: "traefik_service_request_duration_seconds_bucket",
                millis_in_unit: 1000.0,
                matchers: prefixes
                    .map(|it| format!(r#"{it}service=~"{namespace}-{service}-(http-)?[0-9]+@kubernetes.*""#))
                    .into(),
                successes: &[r#"code!~"5..|499""#],
            },
            Exporter::IngressNginx => {
                let direct =
                    prefixes.map(|it| format!(r#"{it}namespace="{namespace}",{it}service="{service}",canary="""#));
                let diverted = format!(r#"canary=~"{namespace}-{service}-[^-]+""#);
                Self {
                    counter: "nginx_ingress_controller_requests",
                    buckets: "nginx_ingress_controller_request_duration_seconds_bucket",
                    millis_in_unit: 1000.0,
                    matchers: direct.into_iter().chain([diverted]).collect(),
                    successes: &[r#"status!~"5..|499""#],
                }
            }
            Exporter::Pod => Self {
                counter: "http_request_duration_seconds_count",
                buckets: "http_request_duration_seconds_bucket",
                millis_in_unit: 1000.0,
                matchers: pods,
                // Named positively, so that a series with neither label is no success.
                successes: &[r#"status=~"[1-4]..""#, r#"code=~"[1-4]..""#],
            },
        }
    }

    fn select(&self, metric: &str, filters: &[&str]) -> Vec<String> {
        self.matchers
            .iter()
            .flat_map(|it| filters.iter().map(move |filter| format!("{metric}{{{it},{filter}}}")))
            .collect()
    }
}

/// All requests of a side, and those that succeeded or, with `slow`, took no longer than that.
pub fn requests(exporter: Exporter, side: Side<'_>, slow: Option<Span>) -> Selectors {
    let series = Series::of(exporter, side);
    let (total, part) = match slow.map(|slow| slow.duration().as_millis() as f64 / series.millis_in_unit) {
        None => (series.select(series.counter, &[""]), series.select(series.counter, series.successes)),
        Some(edge) => {
            let [all, quick] =
                [r#"le="+Inf""#, &format!(r#"le=~"{edge}([.]0)?""#)].map(|it| series.select(series.buckets, &[it]));
            (all, quick)
        }
    };
    Selectors { total, part, is_bad: false }
}

fn any_of(selectors: &[String], each: impl Fn(&String) -> String) -> String {
    selectors.iter().map(each).collect::<Vec<_>>().join(" or ")
}

pub fn builtin(builtin: Builtin, exporter: Exporter, side: Side<'_>, window: &str) -> String {
    let rates = |selectors: &[String]| any_of(selectors, |selector| format!("rate({selector}[{window}])"));
    match builtin {
        Builtin::RequestSuccessRate => {
            let Selectors { total, part, .. } = requests(exporter, side, None);
            // A canary that fails every request has no series of successes.
            format!("100 * (sum({}) or vector(0)) / sum({})", rates(&part), rates(&total))
        }
        Builtin::RequestDuration => {
            let series = Series::of(exporter, side);
            let [all, finite] = ["", r#"le!="+Inf""#]
                .map(|it| format!("sum by (le) ({})", rates(&series.select(series.buckets, &[it]))));
            // Beyond the last bucket the quantile would be that bucket's edge, which can pass a higher limit.
            let beyond = format!("vector(Inf) and max({finite}) < 0.99 * max({all})");
            format!("{beyond} or {} * histogram_quantile(0.99, {all})", series.millis_in_unit)
        }
    }
}

/// By how much counters rose in the last `window`. Unlike `increase`, it does not extrapolate, and counts a new series from 0.
pub fn rise(selectors: &[String], window: Span) -> String {
    let each =
        |it: &String| format!("clamp_min({it} - (last_over_time({it}[{MEMORY}] offset {window}) or {it} * 0), 0)");
    format!("sum({})", any_of(selectors, each))
}
