//! The values that a project's harnesses mask.

use harness_core::{
    Result, Value,
    document::{shown_name, variable_name},
    text::suggestion,
};
use harness_memory::PostgresSettings;

use crate::Project;

/// A shorter value is a stand-in, such as a local server's key, and masking it would garble ordinary text.
pub(crate) const MIN_LENGTH: usize = 8;

impl Project {
    /// The values of `secrets:`, and the credentials of the store, the reviewer and the blocks that were left out.
    pub(crate) fn secrets(&self) -> Result<Vec<String>> {
        let mut values = self.salvaged_values.clone();
        values.extend(
            self.settings
                .store
                .iter()
                .flat_map(PostgresSettings::secrets),
        );
        let reviewer = self
            .reviewer_model()?
            .into_iter()
            .flat_map(|model| model.secrets());
        values.extend(reviewer.filter(|secret| secret.trim().len() >= MIN_LENGTH));
        for (index, name) in self.settings.secrets.iter().enumerate() {
            let error = |why: &str| self.error_in(&format!("secrets[{index}]"), why);
            let name = variable_name(name).map_err(error)?;
            if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err(error(
                    "give the name of an environment variable, and never its value",
                ));
            }
            let value = std::env::var_os(name)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            match value.trim().len() {
                0 => {
                    let set: Vec<_> = std::env::vars_os()
                        .filter_map(|(set, _)| set.into_string().ok())
                        .collect();
                    let near = suggestion(
                        name,
                        set.iter().map(String::as_str).filter(|set| *set != name),
                    );
                    self.warn(error(&format!(
                        "`{}` is not set, so nothing is masked for it.{near}",
                        shown_name(name)
                    )));
                }
                1..4 => {
                    return Err(error(&format!(
                        "the value of `{name}` is too short to mask"
                    )));
                }
                _ => values.push(value),
            }
        }
        Ok(values)
    }

    /// The credentials that the settings give to tools, even to those that cannot be built. It starts no server.
    pub(crate) fn credentials(&self) -> Vec<String> {
        let tools = self
            .change_set_tools()
            .chain([self.scripts()])
            .flatten()
            .flatten();
        let tools = tools.chain(self.http_tool().unwrap_or_default());
        let written: Value = self.document.parse().unwrap_or_default();
        let written = ["http", "mcp", "change_sets"]
            .iter()
            .flat_map(|block| credentials_in(&written[block], false));
        tools
            .flat_map(|tool| tool.secrets())
            .chain(written)
            .collect()
    }
}

/// The texts under the keys that take a credential, and the values of the variables that those texts name.
fn credentials_in(settings: &Value, is_credential: bool) -> Vec<String> {
    let under = |(key, value): (&String, _)| {
        credentials_in(
            value,
            is_credential || ["bearer", "password", "headers"].contains(&&**key),
        )
    };
    match settings {
        Value::Object(fields) => fields.iter().flat_map(under).collect(),
        Value::Array(items) => items
            .iter()
            .flat_map(|item| credentials_in(item, is_credential))
            .collect(),
        Value::String(text) if is_credential => {
            let literal = text_and_last_word(text).filter(|text| !text.contains("${"));
            literal.chain(variables_named_in(text)).collect()
        }
        _ => Vec::new(),
    }
}

/// A value such as `Bearer TOKEN` is masked whole, and so is the token alone.
pub(crate) fn text_and_last_word(text: &str) -> impl Iterator<Item = String> {
    text.rsplit(' ')
        .take(1)
        .chain([text])
        .filter(|it| it.len() >= MIN_LENGTH)
        .map(String::from)
}

/// The values of the environment variables whose names are words of `text`.
pub(crate) fn variables_named_in(text: &str) -> impl Iterator<Item = String> {
    let values = text
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .flat_map(std::env::var);
    values
        .map(|value| value.trim().to_owned())
        .filter(|value| value.len() >= 4)
}
