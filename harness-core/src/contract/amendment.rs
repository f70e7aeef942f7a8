use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Contract;
use crate::verdict::Rung;

/// A contract that takes the place of a run's own, on the record. Any [`Contract`] converts into one.
///
/// Give it to [`Run::amend`](crate::Run::amend), or add it to an answer with
/// [`Answer::amending`](crate::Answer::amending). The model is told, every check runs again, and the receipt's risks
/// say what changed. Criteria that a source of context added, such as a project's rules, stay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Amendment {
    /// The whole new contract.
    pub contract: Contract,
    /// Who amended it, as the application names them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Each criterion's rung, and what the model is told. The harness that takes the amendment fills them in.
    pub(crate) rungs: Vec<Option<Rung>>,
    pub(crate) text: Arc<str>,
}

impl Amendment {
    /// Names who amended the contract, for the journal and the receipt.
    pub fn by(mut self, who: impl Into<String>) -> Self {
        self.by = Some(who.into());
        self
    }
}

impl From<Contract> for Amendment {
    fn from(contract: Contract) -> Self {
        Self {
            text: contract.objective.as_str().into(),
            contract,
            by: None,
            rungs: Vec::new(),
        }
    }
}
