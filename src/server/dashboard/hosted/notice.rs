//! The pages that need no session.

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};

use crate::server::base::problem::Problem;

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn page(title: &str, text: &str, link: &str) -> Html<String> {
    let [text, link] = [text, link].map(escaped);
    Html(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · Rollgate</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/style.css">
<main>
<h1>{title}</h1>
<p>{text}</p>
<p><a id="sign-in" href="{link}">Sign in again</a></p>
</main>
</html>
"#
    ))
}

pub(super) fn signed_out(link: &str) -> Response {
    let text = "You may still be signed in at your identity provider. On a shared computer, sign out there too.";
    page("You are signed out", text, link).into_response()
}

pub(super) fn failed(problem: &Problem, link: &str) -> Response {
    let status = StatusCode::from_u16(problem.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut letters = problem.message.chars();
    let first: String = letters.next().into_iter().flat_map(char::to_uppercase).collect();
    (status, page("The sign-in failed", &format!("{first}{}.", letters.as_str()), link)).into_response()
}
