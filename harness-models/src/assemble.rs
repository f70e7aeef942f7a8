//! Builds the model that a [`ModelSettings`] describes.

use std::sync::Arc;

use harness_core::{Error, Model, Result};

use crate::{Client, Fallback, ModelSettings, TextCalls, Throttle};

impl ModelSettings {
    /// The model, with its wrappers and fallbacks. A missing key is reported by the first request, or by
    /// [`Client::check`].
    pub fn build(&self) -> Result<Arc<dyn Model>> {
        let mut model: Arc<dyn Model> = Arc::new(self.client()?);
        if self.text_calls {
            model = Arc::new(TextCalls::new(model));
        }
        if let Some(rates) = self.throttle {
            model = Arc::new(Throttle::new(model, rates));
        }
        if self.fallback.is_empty() {
            return Ok(model);
        }
        let mut all = Fallback::new(model);
        for next in &self.fallback {
            all = all.or(next.build()?);
        }
        Ok(Arc::new(all))
    }

    /// The client alone.
    pub fn client(&self) -> Result<Client> {
        if self
            .api_key_env
            .as_ref()
            .is_some_and(|name| !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        {
            return Err(Error::Invalid(
                "`api_key_env` takes the name of an environment variable, not a key".into(),
            ));
        }
        let client = Client::with_settings(&format!("{}:{}", self.api, self.name), self.clone())?;
        client.check_options()?;
        Ok(client)
    }
}
