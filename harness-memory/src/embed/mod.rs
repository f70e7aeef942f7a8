//! Text to vectors, for recall by meaning.

#[cfg(feature = "remote-embeddings")]
mod endpoint;
#[cfg(feature = "local-embeddings")]
mod local;
mod settings;

use harness_core::{BoxError, async_trait};

#[cfg(feature = "remote-embeddings")]
pub use endpoint::EmbeddingEndpoint;
#[cfg(feature = "local-embeddings")]
pub use local::LocalEmbedder;
pub(crate) use settings::EmbedderSettings;

/// Turns texts into vectors that point the same way when the texts mean the same.
///
/// ```
/// use harness_core::BoxError;
///
/// struct Vowels;
///
/// #[harness_core::async_trait]
/// impl harness_memory::Embedder for Vowels {
///     fn name(&self) -> String {
///         "vowels".into()
///     }
///
///     async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
///         Ok(texts.iter().map(|text| "aeiou".chars().map(|vowel| text.matches(vowel).count() as f32).collect()).collect())
///     }
/// }
/// ```
#[async_trait]
pub trait Embedder: Send + Sync + 'static {
    /// Names the model. Vectors are compared only with those of the same name; other notes are embedded again.
    fn name(&self) -> String;

    /// One vector for each text, in order. There are at most 32 texts.
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError>;

    /// Values, such as a key, that the harness must mask.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}
