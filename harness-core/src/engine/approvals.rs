//! An approval covers exactly what its approver was shown: the arguments, the preview and the tool's definition.

use serde_json::{Value, json};

use super::{registry::Installed, session::Session, validate::ValidCall};
use crate::{
    Decision, Proposal, Risk, ToolError, schema::digest, spec::BUILT_IN, state::State,
    unwind::catch_panic,
};

/// How many approvals of one call may be outdated before we accept that its preview will not hold still.
const MAX_OUTDATED: usize = 3;

impl ValidCall {
    /// A fingerprint of what gives `args` their meaning, besides the preview.
    pub(super) fn definition(&self, args: &Value) -> u64 {
        let Installed { tool, spec, .. } = &*self.tool;
        let declared =
            catch_panic(|| format!("{:?}", (tool.risk_of(args), tool.targets(args, &self.cx))));
        digest(
            &spec.name,
            &json!([
                spec.description,
                spec.schema,
                spec.risk,
                spec.undo,
                declared
            ]),
        )
    }
}

impl Session {
    /// What a person is shown of the call with these arguments.
    pub(super) async fn preview(&self, call: &ValidCall, args: &Value) -> Option<String> {
        let preview = self
            .supervise(
                call.tool.spec.timeout,
                call.tool.tool.preview(args, &call.cx),
            )
            .await
            .ok()??;
        Some(self.shared.masker.within(&preview, 1 << 20))
    }

    /// Why a person must be asked about a call that needs approval for `reason`, or `None` if their approval holds.
    pub(super) async fn reason_to_ask(
        &self,
        call: &ValidCall,
        reason: String,
    ) -> Result<Option<String>, ToolError> {
        let Some(shown) = call.slot.approval() else {
            return Ok(Some(reason));
        };
        // A person who edited the arguments had seen the preview of those before.
        let args = match &shown.saved {
            Some(edited) => Ok(Value::clone(edited)),
            None => call.tool.parse(&call.slot.call().arguments),
        };
        let what = match args {
            Ok(args)
                if shown
                    .key
                    .is_none_or(|definition| definition == call.definition(&args)) =>
            {
                if self.preview(call, &args).await == shown.request.preview {
                    return Ok(None);
                }
                "its preview has changed"
            }
            _ => "the tool, or what the call touches, has changed",
        };
        if call.slot.approvals().filter(|it| it.is_approved()).count() >= MAX_OUTDATED {
            return Err(ToolError::not_done(format!(
                "Not run: {what} after each of {MAX_OUTDATED} approvals."
            )));
        }
        Ok(Some(format!("{what} since it was approved; {reason}")))
    }

    /// What the run's contract and history add to the policies' `decision`. They can only tighten it.
    pub(super) fn tighten(
        &self,
        state: &State,
        call: &Proposal<'_>,
        digest: u64,
        decision: Decision,
    ) -> Decision {
        let required = &state.start.contract.approval_required;
        let is_new = || {
            state
                .first_setup
                .iter()
                .all(|setup| setup.tools.iter().all(|tool| *tool.name != *call.tool))
        };
        if call.risk != Risk::Read && state.effects.in_doubt.contains(&digest) {
            Decision::ask("the same call failed earlier, and may have taken effect then")
                .strictest(decision)
        } else if call.risk != Risk::Read && state.effects.made_by_origin.contains(&digest) {
            Decision::ask("the run that this one was forked from has already made the same call")
                .strictest(decision)
        } else if required.iter().any(|tool| tool == call.tool) {
            decision.strictest(Decision::ask("the contract requires approval for it"))
        } else if let Some(gone) = required.iter().find(|tool| self.tool(tool).is_none())
            && !BUILT_IN.contains(&call.tool)
            && is_new()
        {
            let why = format!(
                "the contract requires approval for `{gone}`, which this new tool may have replaced"
            );
            decision.strictest(Decision::ask(why))
        } else {
            decision
        }
    }
}
