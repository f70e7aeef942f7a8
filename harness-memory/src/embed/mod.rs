//! Text to vectors, for recall by meaning.

#[cfg(feature = "remote-embeddings")]
mod endpoint;
#[cfg(feature = "local-embeddings")]
mod local;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_core::{Error, Result, async_trait};
use serde::Deserialize;

#[cfg(feature = "remote-embeddings")]
pub use endpoint::EmbeddingEndpoint;
#[cfg(feature = "local-embeddings")]
pub use local::LocalEmbedder;

/// Turns texts into vectors that point the same way when the texts mean the same.
#[async_trait]
pub trait Embedder: Send + Sync + 'static {
    /// Names the model. Vectors are compared only with those of the same name; other notes are embedded again.
    fn name(&self) -> String;

    /// One vector for each text, in order. There are at most 32 texts.
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String>;

    /// Values, such as a key, that the harness must mask.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

/// An embedder as a settings file describes it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "api", rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum EmbedderSettings {
    /// An OpenAI-compatible server. It needs the feature `remote-embeddings`.
    Openai {
        /// The model.
        name: String,
        /// The address, up to and including the version.
        base_url: String,
        /// The environment variable that holds the key, if the server needs one.
        key_env: Option<String>,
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
            Self::Openai { name, base_url, key_env } => {
                let endpoint = EmbeddingEndpoint::new(base_url, name)?;
                let Some(variable) = key_env else { return Ok(Arc::new(endpoint)) };
                let key = std::env::var(variable).ok().filter(|key| !key.trim().is_empty());
                let unset = || Error::Invalid(format!("the embedder's key is missing: set the variable {variable}"));
                Ok(Arc::new(endpoint.key(key.ok_or_else(unset)?)))
            }
            #[cfg(not(feature = "remote-embeddings"))]
            Self::Openai { .. } => Err(lacks("remote-embeddings")),
            #[cfg(feature = "local-embeddings")]
            Self::Local { name, folder } => Ok(Arc::new(match name {
                Some(name) => LocalEmbedder::from_hub(name, root.join(folder)).await?,
                None => LocalEmbedder::from_folder(root.join(folder)).await?,
            })),
            #[cfg(not(feature = "local-embeddings"))]
            Self::Local { .. } => Err(lacks("local-embeddings")),
        }
    }
}

#[cfg(not(feature = "local-embeddings"))]
fn lacks(feature: &str) -> Error {
    Error::Invalid(format!("this embedder needs a build with the feature `{feature}`"))
}
