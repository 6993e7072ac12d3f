use jiff::Timestamp;
use regex::RegexSet;

use super::{Excerpt, Finding, Sample, judge, learn};
use crate::model::{
    analysis::Verdict::{self, *},
    json::to_text,
    logs::Logs,
    span::Span,
};

const NOW: u64 = 100_000;
const INTERVAL: Span = Span::seconds(30);

fn at(second: u64) -> Timestamp {
    Span::seconds(second).after(Timestamp::UNIX_EPOCH)
}

fn patterns(text: &str) -> Vec<String> {
    let stamped: String = text.lines().map(|line| format!("{} {line}\n", at(NOW))).collect();
    Sample::read(&stamped, Excerpt::Whole, (at(NOW), at(NOW)), &RegexSet::empty()).errors.into_keys().collect()
}

#[test]
fn errors_are_found_in_each_format() {
    for (text, pattern) in [
        (
            r#"{"level":"error","ts":1.5,"msg":"order 17 failed","error":"no stock","user":"bob"}"#,
            "order <*> failed no stock",
        ),
        (r#"{"level":50,"time":1,"msg":"lost","err":{"message":"timed out","stack":"x"}}"#, "lost timed out"),
        (r#"{"@timestamp":"x","log":{"level":"ERROR"},"message":"lost\n\tat a.b"}"#, "lost"),
        (r#"{"severity":"CRITICAL","message":"lost"}"#, "lost"),
        (r#"{"ts":1,"caller":"a.go:1","msg":"Failed to watch","err":"gone"}"#, "Failed to watch gone"),
        (
            r#"ts=2026-01-01T10:00:00Z level=error caller=a.go:7 msg="cannot sync" err="get \"x\": refused" id=4"#,
            "cannot sync get <*> refused",
        ),
        (
            r#"E0102 15:04:05.123456    1 watch.go:12] "Unhandled Error" err="no route to 10.0.0.7:80" logger="x""#,
            "Unhandled Error no route to <*>",
        ),
        ("F0102 15:04:05.123456 1 main.go:9] cannot start", "cannot start"),
        (
            "\x1b[90m2026-01-01T10:00:00Z\x1b[0m \x1b[31mERR\x1b[0m Router is broken error=\"no service\" router=a",
            "Router is broken no service",
        ),
        (
            "2026-01-01 10:00:00.123 ERROR 1 --- [exec-1] c.s.Orders : Payment declined",
            "<*> c.s.Orders Payment declined",
        ),
        ("ERROR:root:queue is full", "queue is full"),
        ("2026/01/01 10:00:00 [error] 7#7: *1 open() \"/srv/a\" failed", "<*> open <*> failed"),
        ("2026-01-01T10:00:00.000Z\terror\tapp/main.go:3\tdisk is full", "<*> disk is full"),
        (
            "panic: runtime error: index out of range [5]\n\ngoroutine 1 [running]:\nmain.main()\n\t/a.go:1",
            "runtime error index out of range <*>",
        ),
        (
            "Traceback (most recent call last):\n  File \"a.py\", line 1\n    raise ERROR\nshop.Missing: no cart",
            "shop.Missing no cart",
        ),
        (
            "INFO busy\njava.lang.NullPointerException: cart\n\tat a.B.c(B.java:1)\nCaused by: java.io.IOException: x",
            "java.lang.NullPointerException cart",
        ),
        ("TypeError: x is not a function\n    at f (/a.js:1:1)", "TypeError x is not a function"),
        ("TypeError [ERR_INVALID_ARG_TYPE]: no path", "TypeError ERR_INVALID_ARG_TYPE no path"),
        ("[abc-123] NoMethodError (undefined method for nil):", "<*> NoMethodError undefined method for nil"),
        ("ActionView::MissingError (no template)", "ActionView::MissingError no template"),
        (
            "thread 'main' panicked at src/a.rs:1:5:\nindex out of bounds",
            "thread <*> panicked at <*> index out of bounds",
        ),
        ("fail: Shop.Orders[0]\n      Could not charge", "<*> Could not charge"),
        ("[2026-01-01 10:00:00,123: ERROR/MainProcess] Task is unknown", "MainProcess Task is unknown"),
        ("2026/01/01 10:00:00 [alert] 1#1: worker exited", "<*> worker exited"),
        ("[Thu Jan 01 10:00:00.1 2026] [proxy:error] cannot connect", "cannot connect"),
        ("[01-Jan-2026 10:00:00 UTC] PHP Fatal error:  no function", "error no function"),
        ("2026/01/01 10:00:00 http: panic: no cart", "no cart"),
        ("2026-01-01 10:00:00 UTC [77]: user=app,db=shop ERROR:  deadlock detected", "deadlock detected"),
        ("ERRO[0012] charge failed   error=\"no card\"", "<*> charge failed no card"),
        ("2026-01-01T10:00:00Z ERROR request{uri=/a}: no cart {id} was found", "request <*> no cart <*> was found"),
        (r#"{"level":"ERROR","fields":{"message":"charge failed"},"target":"shop"}"#, "charge failed"),
        (r#"{"Level":"Error","MessageTemplate":"Cannot charge {OrderId}"}"#, "Cannot charge <*>"),
        (r#"{"message":"charge failed","level":400}"#, "charge failed"),
        (r#"{"status":"error","message":"charge failed"}"#, "charge failed"),
        (r#"{"s":"E","msg":"disk is full"}"#, "disk is full"),
        ("ERROR 订单12345处理失败：数据库连接超时", "订单 <*> 处理失败 数据库连接超时"),
    ] {
        assert_eq!(patterns(text), [pattern], "{text}");
    }
}

#[test]
fn what_only_mentions_an_error_is_none() {
    for text in [
        r#"{"level":"info","msg":"ERROR: none","error":"retrying"}"#,
        r#"{"level":30,"msg":"error"}"#,
        r#"{"message":"a new feature","level":200,"level_name":"INFO"}"#,
        r#"{"method":"GET","status":200,"error":"-"}"#,
        "batch done, ok: 50, error: 0",
        "job=7 state=ERROR",
        "[2026-01-01 10:00:00,123: WARNING/Worker-1] retrying: error: timeout",
        "2026-01-01 10:00:00 UTC [77] LOG:  statement: UPDATE jobs SET state TO ERROR",
        r#"{"ts":1,"v":2,"msg":"retrying","err":"gone"}"#,
        r#"time="2026-01-01 10:00" level=info msg="ERROR count is 0""#,
        "I0102 15:04:05.123456 1 a.go:1] error: none",
        "2026-01-01 INFO recovered from ERROR",
        "finished with no error at all",
        r#"10.0.0.1 - - [01/Jan/2026] "GET /ERROR HTTP/1.1" 200"#,
        "GET /error 200, errors=0 error=false",
        "WARN will try again\njava.net.ConnectException: refused\n\tat a.B.c(B.java:1)",
        "WARNING retrying\nTraceback (most recent call last):\n  File \"a.py\"\nTimeoutError: slow",
    ] {
        assert_eq!(patterns(text), [""; 0], "{text}");
    }
}

#[test]
fn values_and_credentials_are_masked() {
    for (message, pattern) in [
        ("login of ann@example.com failed on Mon Jan 5", "login of <*> failed on <*>"),
        ("Bearer abcdef for 'mallory' at postgres://u:pw@db/x can't go", "Bearer <*> for <*> at <*> can't go"),
        (r#"key=sesame and {"pin": {"is": "open"}} then AbCdEfGhIjKlMnOpQrStUvWxYzAbCd"#, "and <*> then <*>"),
        ("wrong password for ann: correct horse", "wrong password <*> ann <*>"),
        ("cannot read the key of a cart: no such table", "cannot read the key <*> a cart no such table"),
        ("no access for AKIAXQZWPLMNBVCRTYUE or sk_live_aBcDeFgHiJkLmNoP", "no access for <*> or <*>"),
        ("cannot connect password='open sesame now' host=db", "cannot connect"),
        ("bad signature b'sesame' in ['ann','sesame']", "bad signature <*> in <*>"),
        (r#"body was "a \"sesame\" b" today"#, "body was <*> today"),
        ("“sesame” is refused, as is «sesame»", "<*> is refused as is <*>"),
        ("cannot run mysql -uroot -pSesame! shop", "cannot run mysql <*> shop"),
        ("Passwort sesam ist falsch", "Passwort <*> ist falsch"),
        ("登录失败，密码：sesame", "登录失败 密码 <*>"),
    ] {
        assert_eq!(patterns(&format!("ERROR {message}")), [pattern]);
    }
}

/// Has run for `age` seconds. Each entry is a line, and the seconds before now at which it came. `#` is a number that varies.
fn pod(age: u64, entries: &[(&str, Vec<u64>)], rule: &Logs) -> Sample {
    let mut lines = vec![(NOW - age, "INFO started".to_owned())];
    for (line, ages) in entries {
        lines.extend(ages.iter().map(|ago| (NOW - ago, line.replace('#', &ago.to_string()))));
    }
    lines.sort();
    let text: String = lines.iter().map(|(second, line)| format!("{} {line}\n", at(*second))).collect();
    Sample::read(&text, Excerpt::Whole, (at(NOW - age), at(NOW)), &rule.ignored().unwrap())
}

fn every(step: usize, within: u64) -> Vec<u64> {
    (0..within).step_by(step).collect()
}

/// One canary pod of a minute against two stable ones of an hour.
fn finding(rule: &Logs, canary: &[(&str, Vec<u64>)], stable: &[(&str, Vec<u64>)]) -> Finding {
    let (canary, stable) = ([pod(60, canary, rule)], [pod(3600, stable, rule), pod(3600, &[], rule)]);
    judge(rule, &canary, &learn(&stable, &canary, INTERVAL), (INTERVAL, at(NOW)))
}

#[test]
fn only_an_error_that_is_new_or_far_more_frequent_fails() {
    const KNOWN: &str = "ERROR connection # to the cache was refused";
    let usual = || vec![(KNOWN, every(60, 3600))];
    let users = ["ann", "bob", "eve", "joe"].map(|name| format!("ERROR no cart was found for {name}"));
    let of_users = |range: std::ops::Range<usize>| range.map(|it| (users[it].as_str(), vec![10 * it as u64])).collect();
    type Entries<'a> = Vec<(&'a str, Vec<u64>)>;
    let cases: [(&str, Entries<'_>, Entries<'_>, Verdict); 12] = [
        ("known", vec![(KNOWN, vec![5, 50])], usual(), Passed),
        ("harmless", vec![("INFO a new feature", every(1, 60)), ("WARN it is new", every(1, 60))], usual(), Passed),
        ("new", vec![("ERROR column # is missing", vec![5, 20])], usual(), Failed),
        ("like a known one", vec![("ERROR connection # to the database was refused", every(9, 60))], usual(), Failed),
        ("far more often", vec![(KNOWN, every(2, 60))], usual(), Failed),
        ("in one large burst", vec![(KNOWN, vec![20; 100])], usual(), Passed),
        ("always, and far more", vec![(KNOWN, every(1, 60).repeat(9))], vec![(KNOWN, every(1, 3600))], Failed),
        ("in an outage of both", vec![(KNOWN, every(1, 60))], vec![(KNOWN, every(1, 60))], Passed),
        ("once, just now", vec![("ERROR hiccup", vec![3])], usual(), Inconclusive),
        ("in one burst, a while ago", vec![("ERROR hiccup #", vec![45; 50])], usual(), Passed),
        ("with other names", of_users(1..4), of_users(0..1), Passed),
        (
            "at every start",
            vec![("ERROR no config #", vec![60; 40])],
            vec![("ERROR no config #", vec![3600; 40])],
            Passed,
        ),
    ];
    for (name, canary, stable, verdict) in cases {
        let found = finding(&Logs::default(), &canary, &stable);
        assert_eq!(found.result, verdict, "{name}: {}", found.message);
    }
}

#[test]
fn the_plan_can_ignore_an_error_or_fail_on_its_first_line() {
    let (often, once) = ([("ERROR column 7 is missing", every(1, 60))], [("ERROR migration failed", vec![59])]);
    for ignore in ["column [0-9]", r"column <\*> is missing"] {
        assert_eq!(finding(&Logs { ignore: vec![ignore.into()], ..Logs::default() }, &often, &[]).result, Passed);
    }
    assert_eq!(finding(&Logs::default(), &once, &[]).result, Passed);
    assert_eq!(finding(&Logs { min_lines: Some(1), ..Logs::default() }, &once, &[]).result, Failed);
}

#[test]
fn a_start_is_not_judged_against_a_log_that_has_lost_its_own() {
    let rule = Logs::default();
    let mut stable = [pod(3600, &[], &rule)];
    let canary = [pod(120, &[("ERROR the sidecar is not up", (110..120).collect())], &rule)];
    let verdict =
        |stable: &[Sample]| judge(&rule, &canary, &learn(stable, &canary, INTERVAL), (INTERVAL, at(NOW))).result;
    assert_eq!(verdict(&stable), Failed);
    stable[0].has_start = false;
    assert_eq!(verdict(&stable), Passed);
}

#[test]
fn a_flood_fails_though_both_samples_are_short() {
    let flood = |line: &str| {
        let stamped = |millis| format!("{} {line}\n", Span::millis(millis).after(at(NOW - 4)));
        Sample::read(&(0..4000).map(stamped).collect::<String>(), Excerpt::End, (at(0), at(NOW)), &RegexSet::empty())
    };
    let canary = [flood("ERROR broken")];
    let known = learn(&[flood("INFO fine")], &canary, INTERVAL);
    assert_eq!(judge(&Logs::default(), &canary, &known, (INTERVAL, at(NOW))).result, Failed);
}

#[test]
fn silence_is_no_evidence() {
    let silent = [Sample::read("", Excerpt::Whole, (at(0), at(NOW)), &RegexSet::empty())];
    let known = learn(&silent, &silent, INTERVAL);
    assert_eq!(judge(&Logs::default(), &silent, &known, (INTERVAL, at(NOW))).result, NoData);
}

#[test]
fn a_pass_says_if_no_line_has_a_level() {
    for (line, is_said) in [("served a page", true), ("INFO served a page", false)] {
        let own = [Sample::read(&format!("{} {line}", at(NOW)), Excerpt::Whole, (at(0), at(NOW)), &RegexSet::empty())];
        let found = judge(&Logs::default(), &own, &learn(&own, &own, INTERVAL), (INTERVAL, at(NOW)));
        assert_eq!(found.message.contains("none has a level"), is_said, "{}", found.message);
    }
}

#[test]
fn what_is_kept_of_stable_is_small_and_has_no_words() {
    let word = |number: usize| format!("{number:04}").bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    let lines: Vec<String> =
        (0..3000).map(|it| format!("ERROR {}", format!("{} swordfish ", word(it)).repeat(30))).collect();
    let entries: Vec<_> = lines.iter().map(|line| (line.as_str(), vec![1])).collect();
    let kept = to_text(&learn(&[pod(60, &entries, &Logs::default())], &[], INTERVAL));
    assert!((10_000..25_000).contains(&kept.len()) && !kept.contains("swordfish"), "{}", kept.len());
}

#[test]
fn no_line_panics() {
    let parts = [
        "ERROR",
        "é",
        "\"",
        "\\",
        "=",
        " ",
        "{",
        "}",
        "E0102 1:1 1 a] ",
        "level=error",
        "\x1b[",
        "語",
        ":",
        "'",
        "\t",
        "\n",
    ];
    let rng = &mut fastrand::Rng::with_seed(1);
    let found = (0..3000)
        .flat_map(|_| patterns(&(0..rng.usize(..120)).map(|_| parts[rng.usize(..parts.len())]).collect::<String>()));
    assert!(found.count() > 1000);
}
