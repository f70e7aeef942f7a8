use std::{fs, io::Write, path::Path, sync::Arc, time::Duration};

use candle_core::{DType, Device, IndexOp, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config};
use harness_core::{BoxError, Error, Result, async_trait};
use serde::Deserialize;
use tokenizers::{Tokenizer, TruncationParams};

use super::{Embedder, endpoint::cause};

const CONFIG: &str = "config.json";
const POOLING: &str = "1_Pooling/config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";

type Fallible<T> = Result<T, BoxError>;

/// A sentence-transformers model of the BERT family, run on the processor. Cheap to clone.
///
/// ```no_run
/// # async fn load() -> harness_core::Result<()> {
/// use harness_memory::{LocalEmbedder, Memory};
///
/// let embedder = LocalEmbedder::from_hub("sentence-transformers/all-MiniLM-L6-v2", ".harness/models").await?;
/// let memory = Memory::open(".harness/memory.db")?.embedder(embedder);
/// # Ok(()) }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("LocalEmbedder({})", _0.name)]
pub struct LocalEmbedder(Arc<Loaded>);

struct Loaded {
    name: String,
    model: BertModel,
    tokenizer: Tokenizer,
    pooling: Pooling,
}

#[derive(Deserialize)]
struct Pooling {
    pooling_mode_cls_token: bool,
    pooling_mode_mean_tokens: bool,
}

impl LocalEmbedder {
    /// Loads a folder that holds `config.json`, `1_Pooling/config.json`, `tokenizer.json` and `model.safetensors`.
    pub async fn from_folder(folder: impl AsRef<Path>) -> Result<Self> {
        let owned = folder.as_ref().to_owned();
        let loaded = tokio::task::spawn_blocking(move || Loaded::from(&owned))
            .await
            .unwrap_or_else(|e| Err(e.into()));
        let failed = |why| {
            Error::Invalid(format!(
                "the model in {} cannot be loaded: {why}",
                folder.as_ref().display()
            ))
        };
        Ok(Self(Arc::new(loaded.map_err(failed)?)))
    }

    /// Loads the model `owner/name` from under `downloads`, first fetching what is missing there from Hugging Face,
    /// or from the mirror that `HF_ENDPOINT` names.
    pub async fn from_hub(name: &str, downloads: impl AsRef<Path>) -> Result<Self> {
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !name
            .split_once('/')
            .is_some_and(|(owner, model)| is_word(owner) && is_word(model))
        {
            return Err(Error::Invalid(format!(
                "{name:?} is not a model's name, which is like `owner/model`"
            )));
        }
        let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        let folder = downloads.as_ref().join(name);
        for file in [CONFIG, POOLING, TOKENIZER, WEIGHTS]
            .into_iter()
            .filter(|file| !folder.join(file).exists())
        {
            let url = format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/'));
            let failed = |why| {
                Error::Environment(format!("{file} of {name} could not be downloaded: {why}"))
            };
            download(&url, &folder.join(file)).await.map_err(failed)?;
        }
        Self::from_folder(folder).await
    }
}

/// The file gets its name only once it is whole.
async fn download(url: &str, path: &Path) -> Fallible<()> {
    let client = reqwest::Client::builder()
        .read_timeout(Duration::from_secs(300))
        .build()?;
    let mut response = client
        .get(url)
        .send()
        .await
        .and_then(|response| response.error_for_status())
        .map_err(cause)?;
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        file.write_all(&chunk)?;
        if file.as_file().metadata()?.len() > 2 << 30 {
            return Err("the file is larger than the limit of 2 GiB".into());
        }
    }
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

impl Loaded {
    fn from(folder: &Path) -> Fallible<Self> {
        let read =
            |file: &str| fs::read(folder.join(file)).map_err(|error| format!("{file}: {error}"));
        let config: Config =
            serde_json::from_slice(&read(CONFIG)?).map_err(|error| format!("{CONFIG}: {error}"))?;
        let pooling: Pooling = serde_json::from_slice(&read(POOLING)?)
            .map_err(|error| format!("{POOLING}: {error}"))?;
        if config.model_type.as_deref() != Some("bert")
            || pooling.pooling_mode_cls_token == pooling.pooling_mode_mean_tokens
        {
            return Err(
                "only BERT models that pool by the mean or by the first token are supported".into(),
            );
        }
        let mut tokenizer = Tokenizer::from_bytes(read(TOKENIZER)?)
            .map_err(|error| format!("{TOKENIZER}: {error}"))?;
        let truncation = TruncationParams {
            max_length: config.max_position_embeddings.min(256),
            ..Default::default()
        };
        tokenizer
            .with_padding(None)
            .with_truncation(Some(truncation))?;
        let weights = read(WEIGHTS)?;
        // A sample of the weights tells models apart wherever their folders are.
        let sample: Vec<u8> = weights.iter().step_by(4099).copied().collect();
        let name = format!("bert-{:016x}", xxhash_rust::xxh3::xxh3_64(&sample));
        let model = BertModel::load(
            VarBuilder::from_slice_safetensors(&weights, DType::F32, &Device::Cpu)?,
            &config,
        )?;
        Ok(Self {
            name,
            model,
            tokenizer,
            pooling,
        })
    }

    fn embed(&self, text: &str) -> Fallible<Vec<f32>> {
        let ids = Tensor::new(self.tokenizer.encode(text, true)?.get_ids(), &Device::Cpu)?
            .unsqueeze(0)?;
        let tokens = self
            .model
            .forward(&ids, &ids.zeros_like()?, None)?
            .squeeze(0)?;
        Ok(if self.pooling.pooling_mode_cls_token {
            tokens.i(0)?
        } else {
            tokens.mean(0)?
        }
        .to_vec1()?)
    }
}

#[async_trait]
impl Embedder for LocalEmbedder {
    fn name(&self) -> String {
        self.0.name.clone()
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
        let loaded = self.0.clone();
        let texts = texts.to_vec();
        tokio::task::spawn_blocking(move || texts.iter().map(|text| loaded.embed(text)).collect())
            .await?
    }
}
