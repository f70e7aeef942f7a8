//! What a change set works on.

use std::sync::Arc;

use harness_core::{Context, ToolError, Value, async_trait, tool::Target};

use crate::folder::checksum;

/// Items that can be listed, read and overwritten. [`Files`](super::Files) and `Rest` are two of them.
#[async_trait]
pub trait Resource: Send + Sync + 'static {
    /// Says which items these are. A plan is never applied to a resource of another name.
    fn name(&self) -> String;

    /// Every item, each once.
    async fn list(&self) -> Result<Vec<Item>, ToolError>;

    /// One item as it is now, or `None` if it is gone.
    async fn read(&self, id: &str) -> Result<Option<Item>, ToolError>;

    /// Gives an item that was just read new content, and returns it as it was stored.
    ///
    /// Where the store can tell that the item is no longer as `seen`, write nothing and return `None`.
    /// An error must say truthfully whether the write may have happened.
    async fn write(&self, seen: &Item, content: &Value) -> Result<Option<Item>, ToolError>;

    /// For policies: what a write to this item touches, or with `None` what any use of the resource does.
    fn target(&self, _id: Option<&str>) -> Option<Target> {
        None
    }

    /// Values that a harness must mask.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether the items are files of each run's workspace, whose undo then covers them.
    fn is_workspace(&self) -> bool {
        false
    }

    /// What the tools use in this run, if not `self`: for example the items of the caller's tenant.
    fn for_run(&self, _cx: &Context) -> Result<Option<Arc<dyn Resource>>, ToolError> {
        Ok(None)
    }
}

/// One file, post or row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Item {
    /// Names the item within its resource.
    pub id: String,
    /// A text, or an object of fields. The checksum covers all of it.
    pub content: Value,
    /// The resource's own mark of this version, such as an ETag.
    pub version: Option<String>,
}

impl Item {
    /// An item with no version.
    pub fn new(id: impl Into<String>, content: impl Into<Value>) -> Self {
        Self {
            id: id.into(),
            content: content.into(),
            version: None,
        }
    }

    /// The content, if it is a text, and otherwise `""`.
    pub fn text(&self) -> &str {
        self.content.as_str().unwrap_or_default()
    }

    /// A field's text, or `""` if it has none.
    pub fn field(&self, name: &str) -> &str {
        self.content[name].as_str().unwrap_or_default()
    }

    /// The checksum of the content. The order of fields does not count, nor does a field that is null.
    pub(super) fn checksum(&self) -> String {
        let mut content = self.content.clone();
        content
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        content.sort_all_objects();
        checksum(content.to_string().as_bytes())
    }

    /// The texts in the content, each with its field's name.
    pub(super) fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        let fields = self
            .content
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name.as_str(), value));
        fields
            .chain([("", &self.content)])
            .filter_map(|(name, value)| Some((name, value.as_str()?)))
    }

    /// The item with new content, or with new values in some fields.
    pub(super) fn with(&self, change: &Value) -> Self {
        let content = match (&self.content, change) {
            (Value::Object(old), Value::Object(new)) => {
                old.clone().into_iter().chain(new.clone()).collect()
            }
            _ => change.clone(),
        };
        Self::new(&self.id, content)
    }

    pub(super) fn fits(&self, change: &Value) -> Result<(), String> {
        match (&self.content, change) {
            (Value::Object(old), Value::Object(new))
                if new.keys().all(|name| old.contains_key(name)) =>
            {
                Ok(())
            }
            (Value::Object(old), _) => {
                let names: Vec<_> = old.keys().map(String::as_str).collect();
                Err(format!(
                    "the new content must be an object with some of the fields {}",
                    names.join(", ")
                ))
            }
            (Value::String(_), new) if !new.is_string() => {
                Err("the new content must be a text".into())
            }
            _ => Ok(()),
        }
    }
}
