//! The `change_sets:` block.

use std::sync::Arc;

use harness_core::{
    Error, Result, Tool,
    text::{printable, suggestion},
};
use harness_tools::{Folder, changeset::ChangeSet};
use harness_verify::Page;

use crate::Project;

impl Project {
    /// The change set of this name, for use outside a run. Its files are the workspace's.
    pub fn change_set(&self, name: &str) -> Result<ChangeSet> {
        self.build_set(name, Some(self.folder()?))
    }

    /// Each set's four tools, or what is wrong with it.
    pub(crate) fn change_set_tools(&self) -> impl Iterator<Item = Result<Vec<Arc<dyn Tool>>>> {
        let plans = self.root().join(".harness/plans");
        self.settings
            .change_sets
            .keys()
            .map(move |name| Ok(self.build_set(name, None)?.tools(name, &plans)))
    }

    fn build_set(&self, name: &str, folder: Option<Folder>) -> Result<ChangeSet> {
        let sets = &self.settings.change_sets;
        let Some(settings) = sets.get(name) else {
            let near = suggestion(name, sets.keys().map(String::as_str));
            return Err(Error::Invalid(format!(
                "`change_sets` in harness.yaml has no `{}`.{near}",
                printable(name)
            )));
        };
        // The name becomes part of the names of tools and of files.
        if !(1..=50).contains(&name.len())
            || !name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        {
            return Err(self.error_in(
                "change_sets",
                format!("`{name}` must be up to 50 of A-Z, a-z, 0-9, _ and -"),
            ));
        }
        settings
            .build(folder, Page)
            .map_err(|why| self.error_in("change_sets", format!("change_sets.{name}.{why}")))
    }
}
