//! A watch that lists nothing, and leaves its events unparsed until somebody wants them.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use futures::{AsyncBufReadExt, TryStreamExt};
use kube::{api::WatchParams, core::Request};
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::{Cluster, Error, Result, collection, watch::WATCH_SECONDS};
use crate::model::kind::Kind;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Heading {
    pub namespace: String,
    pub name: String,
    resource_version: String,
}

#[derive(Deserialize)]
struct Outline {
    r#type: String,
    object: ObjectOutline,
}

#[derive(Deserialize)]
struct ObjectOutline {
    #[serde(default)]
    metadata: Heading,
    code: Option<u16>,
}

pub(crate) struct Event<'a> {
    pub heading: &'a Heading,
    pub exists: bool,
    line: &'a str,
}

impl Event<'_> {
    /// Without its field owners, which are half of a typical object.
    pub fn object(&self) -> Value {
        let lean = || {
            let mut object = fields(fields(self.line)?.remove("object")?.get())?;
            let mut metadata = fields(object.remove("metadata")?.get())?;
            metadata.remove("managedFields");
            let mut object = parsed(object)?;
            object.insert("metadata".into(), parsed(metadata)?.into());
            Some(object.into())
        };
        lean().unwrap_or_default()
    }
}

fn fields(text: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(text).ok()
}

fn parsed(fields: BTreeMap<String, &RawValue>) -> Option<Map<String, Value>> {
    fields.into_iter().map(|(name, text)| Some((name, serde_json::from_str(text.get()).ok()?))).collect()
}

impl Cluster {
    /// Tells of each change after `version` for some minutes, and returns the version to go on from.
    pub(crate) async fn changes_after(
        &self,
        (kind, namespace, labels): (Kind, &str, &str),
        mut version: String,
        mut tell: impl FnMut(Event<'_>),
    ) -> Result<String> {
        let fields = self.excluded.narrow(kind, namespace, "");
        let params = WatchParams::default().labels(labels).fields(&fields).timeout(WATCH_SECONDS);
        let request =
            Request::new(collection(kind, namespace)?).watch(&params, &version).map_err(kube::Error::BuildRequest)?;
        let began = Instant::now();
        let round = async {
            let mut lines = Box::pin(self.client.request_stream(request).await?).lines();
            while let Some(line) = lines.try_next().await.map_err(|error| Error::Unreachable(error.to_string()))? {
                let Outline { r#type, object } = serde_json::from_str(&line).map_err(kube::Error::SerdeError)?;
                match r#type.as_str() {
                    "ERROR" => {
                        return Err(Error::Refused {
                            code: object.code.unwrap_or(500),
                            message: "the watch has expired".into(),
                        });
                    }
                    "BOOKMARK" => {}
                    change => tell(Event { heading: &object.metadata, exists: change != "DELETED", line: &line }),
                }
                version = object.metadata.resource_version;
            }
            // A change of a CRD ends its watches, and until then they have cut their objects to the old schema.
            if began.elapsed() < Duration::from_secs((WATCH_SECONDS - 10).into()) {
                return Err(Error::Unreachable("the watch has ended early".into()));
            }
            Ok(version)
        };
        let limit = Duration::from_secs((WATCH_SECONDS + 10).into());
        tokio::time::timeout(limit, round).await.map_err(|_| Error::Unreachable("the watch went silent".into()))?
    }
}
