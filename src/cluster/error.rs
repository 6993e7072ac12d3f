//! Why a call failed, and what a person can do about it.

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("cannot reach the Kubernetes API: {0}")]
    Unreachable(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::Unreachable(_) => None,
        }
    }

    /// The API server's message, without its wrapping and with a remedy.
    pub fn explained(&self) -> String {
        let message = self.to_string();
        match message.split_once("denied the request: ") {
            Some((_, cause)) => cause.to_owned(),
            None if message.contains("failed calling webhook") => {
                format!("Rollgate's server does not answer; start it, or see `rollgate release --help`: {message}")
            }
            None if message.contains("cannot patch resource \"rolloutrevisions\"") => {
                format!(
                    "{message}; deciding needs the ClusterRole rollgate-approver, and a bypass rollgate-releaser; rollgate-operator is enough to roll back or pause"
                )
            }
            None if message.contains(" is forbidden: User ") => {
                format!("{message}; ask for the ClusterRole view or rollgate-approver, or pass another --context")
            }
            None if message.contains("404 page not found")
                || message.contains("could not find the requested resource") =>
            {
                "this cluster lacks Rollgate's resources; install the chart".into()
            }
            None if self.code() == Some(401) => {
                "the cluster does not accept your credentials; log in again, or pass another --context".into()
            }
            None if self.code().is_none() => format!("{message}; check the kubeconfig, --context and your network"),
            None => message,
        }
    }

    /// Whether the call may work if it is tried again, as after a restart of the API server.
    pub(crate) fn is_passing(&self) -> bool {
        self.code().is_none_or(|code| code >= 429)
    }

    /// The object is no longer as it was read.
    pub fn is_stale(&self) -> bool {
        matches!(self.code(), Some(404 | 409))
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused { code: status.code, message: status.message },
            other => {
                let causes = std::iter::successors(Some(&other as &dyn std::error::Error), |error| error.source());
                Self::Unreachable(causes.last().map(ToString::to_string).unwrap_or_default())
            }
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;
