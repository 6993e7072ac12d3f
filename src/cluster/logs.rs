//! Pods' logs, which the API server gets from the kubelet.

use std::time::Duration;

use futures::{AsyncBufRead, AsyncReadExt};
use kube::{api::LogParams, core::Request};
use serde_json::{Value, json};

use super::{CALL_DEADLINE, Cluster, Error, Result, collection, segment};
use crate::{
    effects::Query,
    model::{kept_log, kind::Kind},
};

/// A rollback waits for this, and the pod's node may be the very thing that is broken.
const KUBELET_PATIENCE: Duration = Duration::from_secs(2);
const MOST_BYTES: u64 = 1 << 20;

impl Cluster {
    pub(crate) async fn log(
        &self,
        namespace: &str,
        pod: &str,
        params: &LogParams,
    ) -> Result<impl AsyncBufRead + use<>> {
        let request = Request::new(collection(Kind::Pod, namespace)?).logs(segment(pod)?, params);
        let request = request.map_err(kube::Error::BuildRequest)?;
        self.excluded.admit(request.uri().path())?;
        let stream = tokio::time::timeout(CALL_DEADLINE, self.client.request_stream(request)).await;
        Ok(stream.map_err(|_| Error::Unreachable(format!("no answer within {CALL_DEADLINE:?}")))??)
    }

    /// At most so many bytes, within so much time. Otherwise it says why not.
    pub(crate) async fn read_log(
        &self,
        namespace: &str,
        pod: &str,
        params: &LogParams,
        (most_bytes, patience): (u64, Duration),
    ) -> std::result::Result<Vec<u8>, String> {
        let read = async {
            let (stream, mut bytes) =
                (self.log(namespace, pod, params).await.map_err(|it| it.to_string())?, Vec::new());
            Box::pin(stream).take(most_bytes).read_to_end(&mut bytes).await.map_err(|it| it.to_string())?;
            Ok(bytes)
        };
        tokio::time::timeout(patience, read).await.unwrap_or_else(|_| Err(format!("no answer within {patience:?}")))
    }

    /// Answers [`Query::log_of`]. Every failure is a refusal, so that it holds up nothing else.
    pub(super) async fn last_lines(&self, namespace: &str, query: &Query) -> Result<Value> {
        let (pod, wanted) = (query.field.as_ref().map_or("", |(_, name)| name), &query.labels.match_labels);
        let params = LogParams {
            container: wanted.get("container").cloned(),
            previous: wanted.get("previous").is_some_and(|it| it == "true"),
            tail_lines: Some(kept_log::MOST_LINES),
            ..LogParams::default()
        };
        let bytes = self.read_log(namespace, pod, &params, (MOST_BYTES, KUBELET_PATIENCE)).await;
        let bytes = bytes.map_err(|message| Error::Refused { code: 502, message })?;
        Ok(json!({"items": [{"metadata": {"name": pod}, "text": kept_log::tail(&String::from_utf8_lossy(&bytes))}]}))
    }
}
