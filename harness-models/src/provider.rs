//! What comes before the colon in `anthropic:NAME`.

use harness_core::{Error, Result, text::suggestion};

use crate::{
    api::{Anthropic, Api, Chat, Gemini, Responses},
    vendor::Vendor,
};

pub(crate) struct Provider {
    pub name: &'static str,
    pub api: &'static dyn Api,
    pub vendor: Vendor,
    pub base_url: &'static str,
}

const fn provider(
    name: &'static str,
    api: &'static dyn Api,
    vendor: Vendor,
    base_url: &'static str,
) -> Provider {
    Provider {
        name,
        api,
        vendor,
        base_url,
    }
}

static PROVIDERS: [Provider; 13] = [
    provider(
        "openai-chat",
        &Chat,
        Vendor::OpenAi,
        "https://api.openai.com/v1",
    ),
    provider(
        "openai-responses",
        &Responses,
        Vendor::OpenAi,
        "https://api.openai.com/v1",
    ),
    provider(
        "anthropic",
        &Anthropic,
        Vendor::Anthropic,
        "https://api.anthropic.com/v1",
    ),
    provider(
        "gemini",
        &Gemini,
        Vendor::Google,
        "https://generativelanguage.googleapis.com/v1beta",
    ),
    provider(
        "openai",
        &Responses,
        Vendor::OpenAi,
        "https://api.openai.com/v1",
    ),
    provider(
        "openrouter",
        &Chat,
        Vendor::OpenRouter,
        "https://openrouter.ai/api/v1",
    ),
    provider(
        "groq",
        &Chat,
        Vendor::Groq,
        "https://api.groq.com/openai/v1",
    ),
    provider(
        "deepseek",
        &Chat,
        Vendor::DeepSeek,
        "https://api.deepseek.com/v1",
    ),
    provider(
        "mistral",
        &Chat,
        Vendor::Mistral,
        "https://api.mistral.ai/v1",
    ),
    provider("xai", &Responses, Vendor::Xai, "https://api.x.ai/v1"),
    provider("ollama", &Chat, Vendor::Local, "http://127.0.0.1:11434/v1"),
    provider("llamacpp", &Chat, Vendor::Local, "http://127.0.0.1:8080/v1"),
    provider("vllm", &Chat, Vendor::Local, "http://127.0.0.1:8000/v1"),
];

impl Provider {
    /// Splits `API:NAME` at its first colon. A name may hold more of them.
    pub(crate) fn parse(model: &str) -> Result<(&'static Self, &str)> {
        let (api, name) = model.split_once(':').filter(|(_, name)| !name.trim().is_empty()).ok_or_else(|| {
            Error::Invalid(format!(
                "{model:?} does not name a model; write API:NAME, such as anthropic:claude-sonnet-5"
            ))
        })?;
        Ok((Self::named(api.trim())?, name.trim()))
    }

    pub(crate) fn named(name: &str) -> Result<&'static Self> {
        PROVIDERS
            .iter()
            .find(|provider| provider.name.eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                let names = PROVIDERS.each_ref().map(|provider| provider.name);
                Error::Invalid(format!(
                    "`{name}` is not a model API; use one of {}.{}",
                    names.join(", "),
                    suggestion(name, names)
                ))
            })
    }
}

impl Vendor {
    /// The vendor whose own public server this is.
    pub(crate) fn at(url: &reqwest::Url) -> Option<Self> {
        let host = url.host_str()?;
        let hosted = |provider: &&Provider| provider.base_url.split('/').nth(2) == Some(host);
        PROVIDERS
            .iter()
            .filter(|provider| provider.vendor != Self::Local)
            .find(hosted)
            .map(|provider| provider.vendor)
    }
}
