//! Reads the action and the body of a request that decides.

use axum::body::Body;
use serde::de::DeserializeOwned;

use crate::{
    model::{decision::Action, json::one_line},
    server::base::{
        body::{self, LARGEST_BODY},
        problem::Problem,
    },
};

/// `examples` are bodies that would do.
pub(super) async fn read<T: Default + DeserializeOwned>(
    action: &str,
    body: Body,
    examples: &str,
) -> Result<(Action, T), Problem> {
    let actions = "confirm-rollout, confirm-step, confirm-promotion, rollback, pause, resume, retry or bypass";
    let action = action.parse().map_err(|_| Problem::new(404, format!("no such action; use {actions}")))?;
    let received = body::read(body, LARGEST_BODY).await?;
    let wish = match received.bytes.trim_ascii() {
        [] => Ok(T::default()),
        text @ [b'{', ..] => serde_json::from_slice(text)
            .map_err(|error| one_line(&error.to_string().replace("u32", "a whole number"), 200)),
        _ => Err("the body is not a JSON object".to_owned()),
    };
    Ok((action, wish.map_err(|cause| Problem::new(400, format!("{cause}; send {examples}")))?))
}
