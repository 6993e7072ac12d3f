//! The request of the preset CloudWatch, and the reasons not to trust its reply.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::model::{json::Json, source::metric_data_queries, span::Span};

pub const HEADERS: [(&str, &str); 2] =
    [("content-type", "application/x-amz-json-1.0"), ("x-amz-target", "GraniteServiceVersion20100801.GetMetricData")];

/// Asks for the whole minutes within the interval. CloudWatch would round the start down, into the step before, and a
/// minute that has only begun has too small a sum.
pub fn body(query: &str, interval: Span, now: Timestamp) -> String {
    let (start, end) = ((interval.before(now).as_second() + 59) / 60 * 60, now.as_second() / 60 * 60);
    json!({"StartTime": start, "EndTime": end, "MetricDataQueries": metric_data_queries(query)}).to_string()
}

/// Why a reply with status 200 lacks some of the data, if it does.
pub fn shortfall(document: &Value) -> Option<&str> {
    let results = document["MetricDataResults"].items();
    let message = results.iter().chain([document]).find_map(|it| it["Messages"][0]["Value"].as_str());
    let status = results.iter().filter_map(|it| it["StatusCode"].as_str()).find(|status| *status != "Complete");
    message.or(status).or(document["NextToken"].as_str().map(|_| "PartialData"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_minutes_of_the_interval_are_asked_for() {
        for (now, window) in [(6000, [5880, 6000]), (6001, [5940, 6000]), (6059, [5940, 6000])] {
            let body = body("SELECT", Span::seconds(120), Timestamp::from_second(now).unwrap());
            let body: Value = serde_json::from_str(&body).unwrap();
            assert_eq!([body["StartTime"].count(), body["EndTime"].count()], window);
        }
    }
}
