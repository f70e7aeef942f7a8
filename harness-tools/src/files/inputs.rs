//! Shows the model the contract's input files.

use harness_core::{
    BoxError, Context, async_trait,
    source::{ContextSource, Excerpt},
};

use super::{access::Access, text::Text};
use crate::folder::may_show;

const MAX_BYTES: usize = 12_000;

/// Shows the model the contract's input files before its first step, which counts as reading them.
///
/// It passes over an input that is not a text file that `read_file` could read, or that does not fit in
/// 12,000 bytes with those before it.
///
/// ```
/// let builder = harness_core::testing::builder().source(harness_tools::files::Inputs::default());
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Inputs;

#[async_trait]
impl ContextSource for Inputs {
    async fn provide(&self, cx: &Context) -> Result<Vec<Excerpt>, BoxError> {
        if cx.step() > 0 || cx.workspace().is_none() {
            return Ok(Vec::new());
        }
        let mut room = MAX_BYTES;
        let excerpts = Access::with(cx, move |access| {
            let mut shown = std::collections::HashSet::new();
            let excerpt = |input: &String| {
                let path = access
                    .readable(input)
                    .ok()
                    .filter(|path| may_show(&access.cx, path) && shown.insert(path.clone()))?;
                let bytes = access.folder.read_blocking(&path, room as u64).ok()??;
                let text = Text::new(&path, &bytes, &access.cx).ok()?.shown;
                room -= bytes.len();
                access.mark_seen(&path, Some(&bytes));
                Some(Excerpt::new(path, text))
            };
            Ok(access
                .cx
                .contract()
                .inputs
                .iter()
                .filter_map(excerpt)
                .collect())
        });
        Ok(excerpts.await.map_err(|error| error.message)?)
    }
}
