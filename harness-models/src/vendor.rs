//! The companies whose servers the clients know.

/// The variable whose value is sent only as a bearer token, never as `x-api-key`.
pub(crate) const BEARER_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

/// Who runs the server, which decides the key, the prices and the dialect. It displays as its name in `prices.csv`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub(crate) enum Vendor {
    OpenAi,
    Anthropic,
    Google,
    OpenRouter,
    Groq,
    DeepSeek,
    Mistral,
    Xai,
    Local,
}

impl Vendor {
    /// The environment variables that usually hold the key.
    pub(crate) fn key_variables(self) -> &'static [&'static str] {
        match self {
            Self::OpenAi => &["OPENAI_API_KEY"],
            Self::Anthropic => &["ANTHROPIC_API_KEY", BEARER_TOKEN],
            Self::Google => &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            Self::OpenRouter => &["OPENROUTER_API_KEY"],
            Self::Groq => &["GROQ_API_KEY"],
            Self::DeepSeek => &["DEEPSEEK_API_KEY"],
            Self::Mistral => &["MISTRAL_API_KEY"],
            Self::Xai => &["XAI_API_KEY"],
            Self::Local => &[],
        }
    }
}
