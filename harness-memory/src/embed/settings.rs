use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_core::{Error, Result};
use serde::Deserialize;

use super::Embedder;

/// An embedder as a settings file describes it.
#[derive(Clone, PartialEq, Deserialize, derive_more::Debug)]
#[serde(tag = "api", rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum EmbedderSettings {
    /// An OpenAI-compatible server. It needs the feature `remote-embeddings`.
    Openai {
        /// The model.
        name: String,
        /// The address, up to and including the version. It can hold a key.
        #[debug(skip)]
        base_url: String,
        /// The environment variable that holds the key, if the server needs one.
        #[debug(skip)]
        api_key_env: Option<String>,
    },
    /// A model in the process. It needs the feature `local-embeddings`.
    Local {
        /// The model to download from Hugging Face. Without it, `folder` must hold a model.
        name: Option<String>,
        /// Where the model is, or where downloads go, from the project's root.
        folder: PathBuf,
    },
}

impl EmbedderSettings {
    #[cfg_attr(not(feature = "local-embeddings"), expect(unused_variables))]
    pub(crate) async fn open(&self, root: &Path) -> Result<Arc<dyn Embedder>> {
        match self {
            #[cfg(feature = "remote-embeddings")]
            Self::Openai {
                name,
                base_url,
                api_key_env,
            } => {
                let endpoint = super::EmbeddingEndpoint::new(base_url, name)?;
                let Some(variable) = api_key_env else {
                    return Ok(Arc::new(endpoint));
                };
                if !variable
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || c == '_')
                {
                    return Err(Error::Invalid(
                        "`api_key_env` takes the name of an environment variable, not a key".into(),
                    ));
                }
                let key = std::env::var(variable)
                    .ok()
                    .filter(|key| !key.trim().is_empty());
                let shown = harness_core::document::shown_name(variable);
                let unset = || {
                    Error::Invalid(format!(
                        "the embedder has no key for `api_key_env`: set {shown}"
                    ))
                };
                Ok(Arc::new(endpoint.api_key(key.ok_or_else(unset)?)))
            }
            #[cfg(not(feature = "remote-embeddings"))]
            Self::Openai { .. } => Err(lacks("remote-embeddings")),
            #[cfg(feature = "local-embeddings")]
            Self::Local { name, folder } => {
                let folder = root.join(harness_core::document::expand_home(folder));
                Ok(Arc::new(match name {
                    Some(name) => super::LocalEmbedder::from_hub(name, folder).await?,
                    None => super::LocalEmbedder::from_folder(folder).await?,
                }))
            }
            #[cfg(not(feature = "local-embeddings"))]
            Self::Local { .. } => Err(lacks("local-embeddings")),
        }
    }
}

#[cfg(not(feature = "local-embeddings"))]
fn lacks(feature: &str) -> Error {
    Error::Invalid(format!(
        "this embedder needs a build with the feature `{feature}`"
    ))
}
