//! Tool names that every API accepts.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use harness_core::ToolSpec;

use crate::fingerprint::Fingerprint;

const MAX_LENGTH: usize = 64;

/// The aliases of the tools whose own names some API would reject.
pub(crate) struct ToolNames {
    aliases: HashMap<Arc<str>, String>,
    /// The tools that these names were made for, in order.
    tools: Vec<Arc<str>>,
}

impl ToolNames {
    pub(crate) fn new(tools: &[ToolSpec]) -> Self {
        let tools: Vec<_> = tools.iter().map(|tool| tool.name.clone()).collect();
        let mut taken: HashSet<_> = tools.iter().map(ToString::to_string).collect();
        let mut aliases = HashMap::new();
        for name in tools.iter().filter(|name| !is_legal(name)) {
            let mut free = alias(name);
            while !taken.insert(free.clone()) {
                free = alias(&free);
            }
            aliases.insert(name.clone(), free);
        }
        Self { aliases, tools }
    }

    pub(crate) fn are_for(&self, tools: &[ToolSpec]) -> bool {
        self.tools.iter().eq(tools.iter().map(|tool| &tool.name))
    }

    /// The name to send. A model can call a tool that does not exist, and that name must be made legal too.
    pub(crate) fn sent<'a>(&'a self, name: &'a str) -> Cow<'a, str> {
        match self.aliases.get(name) {
            Some(alias) => alias.into(),
            None if is_legal(name) => name.into(),
            None => alias(name).into(),
        }
    }

    /// The tool that the model means by `name`.
    pub(crate) fn original(&self, name: &str) -> Arc<str> {
        self.aliases
            .iter()
            .find(|(_, alias)| *alias == name)
            .map_or(name, |(original, _)| original)
            .into()
    }
}

fn is_legal_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn has_legal_start(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

fn is_legal(name: &str) -> bool {
    name.len() <= MAX_LENGTH && has_legal_start(name) && name.chars().all(is_legal_char)
}

fn alias(name: &str) -> String {
    let letters = name.chars().map(|c| if is_legal_char(c) { c } else { '_' });
    let stem: String = (!has_legal_start(name))
        .then_some('_')
        .into_iter()
        .chain(letters)
        .take(MAX_LENGTH - 9)
        .collect();
    format!("{stem}_{:08x}", Fingerprint::of(name).0 as u32)
}
