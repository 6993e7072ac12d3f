//! What can be wrong with the source of a check.

use http::{HeaderName, Method, Uri};

use super::{checks::is_one_of, faults::Faults};
use crate::model::{
    plan::{
        exporter::Exporter,
        limit::Limit,
        logs::Logs,
        source::{HIGHEST_RATE, Preset, Probe, Prometheus, Protocol, Web, metric_data_queries},
        spec::Plan,
        template::Values,
    },
    values::{json::one_line, span::Span, syntax},
};

const MOST_IGNORED: usize = 20;

impl Faults {
    /// Takes the source before its templates are filled in.
    pub(super) fn prometheus(&mut self, field: &str, source: &Prometheus, plan: &Plan) {
        let forms = [source.query.is_some(), source.builtin.is_some(), source.counters.is_some()];
        self.require(is_one_of(&forms), field, "set exactly one of query, builtin and counters");
        let from = format!("{field}.from");
        self.require(
            source.builtin.is_some() == source.from.is_some(),
            &from,
            &format!("set it with builtin, and only then, to {}", Exporter::CHOICES),
        );
        self.require(
            !source.from.is_some_and(Exporter::needs_route) || !plan.routes().is_empty(),
            &from,
            "it tells stable and the canary apart by their Services, which need traffic.routes; add those, or use Pod",
        );
        let Some(counters) = &source.counters else { return };
        let field = format!("{field}.counters");
        self.require(counters.bad.is_some() != counters.good.is_some(), &field, "set exactly one of bad and good");
        self.require(
            counters.bad.iter().chain(&counters.good).chain([&counters.total]).all(|it| it.contains("side.")),
            &field,
            "stable and the canary would get the same series; in each selector, tell them apart by {{ side.hash }} or {{ side.service }}",
        );
    }

    pub(super) fn web(&mut self, field: &str, web: &Web) {
        let mut require =
            |holds: bool, name: &str, remedy: &str| self.require(holds, &format!("{field}.{name}"), remedy);
        let is_path = |path: &String| {
            path.matches(['(', '[']).count() <= 16 && jsonpath_rust::parser::parse_json_path(path).is_ok()
        };
        let has_preset = web.preset.is_some();
        require(
            has_preset || web.json_path.as_ref().is_some_and(is_path),
            "jsonPath",
            "write a short RFC 9535 path, such as $.errors.rate",
        );
        require(
            !has_preset || (web.json_path.is_none() && web.body.is_none() && !web.url.contains('?')),
            "preset",
            "it makes the request and reads the reply; remove jsonPath, body and the URL's query",
        );
        require(has_preset == web.query.is_some(), "query", "set it with a preset, and only then");
        require(
            (web.preset == Some(Preset::NewRelic)) == web.account.is_some(),
            "account",
            "set it with the preset NewRelic, and only then",
        );
        if web.preset == Some(Preset::CloudWatch) {
            require(
                web.secret_ref.is_some(),
                "secretRef",
                "CloudWatch takes only signed requests; name a Secret with aws_region",
            );
            require(
                web.query.as_deref().is_none_or(|query| metric_data_queries(query).is_some()),
                "query",
                "write one expression, such as a SELECT, or a JSON list of MetricDataQueries, each with an Id",
            );
        }
        self.headers(field, &web.headers);
    }

    pub(super) fn probe(&mut self, field: &str, probe: &Probe) {
        let mut require =
            |holds: bool, name: &str, remedy: &str| self.require(holds, &format!("{field}.{name}"), remedy);
        require(probe.port.is_none_or(|port| (1..=65535).contains(&port)), "port", "use 1 to 65535");
        require(
            probe.rate.is_none_or(|rate| (1..=HIGHEST_RATE).contains(&rate)),
            "rate",
            &format!("use 1 to {HIGHEST_RATE}"),
        );
        require(
            probe.timeout.is_none_or(|timeout| timeout > Span::ZERO && timeout <= Span::seconds(10)),
            "timeout",
            "use more than 0, up to 10s",
        );
        require(
            probe.path.as_ref().is_none_or(|path| path.starts_with('/') && path.parse::<Uri>().is_ok()),
            "path",
            "start it with /, and use no spaces",
        );
        require(
            probe.method.as_ref().is_none_or(|method| method.parse::<Method>().is_ok() && method != "CONNECT"),
            "method",
            "use one such as GET or POST",
        );
        require(
            probe.expect_status.iter().all(|status| (200..600).contains(status)),
            "expectStatus",
            "use statuses from 200 to 599",
        );
        let rate = probe.min_success_rate.as_ref().and_then(Limit::number);
        require(
            rate.is_none_or(|rate| (0.0..=100.0).contains(&rate)),
            "minSuccessRate",
            "use a percentage from 0 to 100",
        );
        let is_plain = [&probe.path, &probe.method, &probe.body, &probe.expect_text].iter().all(|it| it.is_none())
            && probe.expect_status.is_empty();
        require(
            probe.protocol != Some(Protocol::Grpc) || is_plain,
            "protocol",
            "GRPC calls the health service; remove path, method, body and the expectations",
        );
        let is_bare = |url: &String| url.parse::<Uri>().is_ok_and(|url| url.path() == "/" && url.query().is_none());
        require(
            probe.gateway.as_ref().is_none_or(is_bare),
            "gateway",
            "give a scheme, host and port, and put the rest in path",
        );
        require(
            probe.gateway.is_none() || probe.port.is_none(),
            "port",
            "it is for pods; put the gateway's port in its URL",
        );
        require(
            probe.gateway.as_ref().is_none_or(|url| url.starts_with("http:"))
                || probe.protocol.is_none_or(|it| it == Protocol::Http1),
            "protocol",
            "over TLS only HTTP1 is spoken; remove it, or use an http:// gateway",
        );
        self.headers(field, &probe.headers);
    }

    pub(super) fn logs(&mut self, field: &str, logs: &Logs) {
        let mut require =
            |holds: bool, name: &str, remedy: &str| self.require(holds, &format!("{field}.{name}"), remedy);
        require(logs.container.as_deref().is_none_or(syntax::is_service_name), "container", "give a container's name");
        require(logs.min_lines != Some(0), "minLines", "use 1 or more");
        require(logs.ignore.len() <= MOST_IGNORED, "ignore", &format!("list at most {MOST_IGNORED}"));
        match logs.ignored() {
            Ok(ignored) => require(!ignored.is_match(""), "ignore", "an entry matches every line; narrow it"),
            Err(error) => {
                let cause = one_line(error.to_string().lines().last().unwrap_or_default(), 100);
                require(
                    false,
                    "ignore",
                    &format!("write regular expressions, with a backslash before a literal ( [ or * ({cause})"),
                );
            }
        }
    }

    fn headers(&mut self, field: &str, headers: &Values) {
        let is_valid = |(name, value): (&String, &String)| {
            name.parse::<HeaderName>().is_ok() && value.parse::<http::HeaderValue>().is_ok()
        };
        self.require(
            headers.iter().all(is_valid),
            &format!("{field}.headers"),
            "use names without spaces, and values on one line",
        );
    }
}
