//! Runs that a tool or a verifier starts within another run.

use std::sync::Arc;

use super::{Harness, query::unless_gone};
use crate::{
    Context, Contract, Error, Receipt, Result, Risk, RunId, Stop, ToolError,
    engine::session::Session, journal::Mail,
};

/// A run that belongs to a tool's call. It comes from [`Context::child`].
///
/// It draws on its parent's budget, works in its workspace and keeps its journal in the same store. Its calls need the
/// parent's permission as well as its own, and the parent's hooks run for them too. It has the parent's scope and
/// caller, and a limit that it meets stops the parent.
///
/// Declare the tool as [`delegating`](crate::ToolSpec::delegating), so that it goes on after a crash and the receipt
/// lists the child's effects. The child of a read, or of a tool that is not delegating, can only read.
///
/// ```
/// use harness_core::{Context, ToolError, ToolSpec, tool_with};
///
/// let research = tool_with("research", "Look into the outage", |(): (), cx: Context| async move {
///     let receipt = cx.child().run("Find the cause of the outage").await?;
///     Ok::<_, ToolError>(receipt.answer().unwrap_or("There is no answer.").to_owned())
/// })
/// .with_spec(ToolSpec::delegating)
/// .undo_with(|(), _, cx| async move { cx.child().undo().await });
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Child {
    cx: Context,
    suffix: String,
    harness: Option<Harness>,
}

impl Context {
    /// The child run of this call, with this run's model, instructions and tools.
    pub fn child(&self) -> Child {
        Child {
            cx: self.clone(),
            suffix: String::new(),
            harness: None,
        }
    }
}

impl Child {
    /// Tells it from the call's other children, if the call has several.
    pub fn named(self, name: &str) -> Self {
        Self {
            suffix: format!(".{name}"),
            ..self
        }
    }

    /// Gives it this harness's models, instructions, tools and verifiers in place of its parent's.
    pub fn harness(self, harness: Harness) -> Self {
        Self {
            harness: Some(harness),
            ..self
        }
    }

    /// Starts the run, or goes on with it if an earlier attempt at the call has started it.
    ///
    /// If the child needs an answer, or is stopped with its parent, the error [is suspended](ToolError::is_suspended).
    /// Return it, as `?` does. The parent then asks in the child's name, and calls your tool again.
    pub async fn run(&self, contract: impl Into<Contract>) -> Result<Receipt, ToolError> {
        let parent = Session::of(&self.cx);
        let (call, risk) = parent.running_call(&self.cx)?;
        let (harness, id) = self.bind(&parent, risk)?;
        parent.report_empty(call, &id, false);
        let ran = async {
            let receipt = self.drive(&parent, &harness, &id, contract.into()).await?;
            Ok((receipt, harness.state(&id).await?))
        };
        match ran.await {
            Ok((receipt, state)) => {
                parent.report_calls(call, &state.trajectory.steps);
                parent.report(call, &state).map(|()| receipt)
            }
            // A contract that the child refuses is the tool's mistake, and nothing has run.
            Err(error @ (Error::Invalid(_) | Error::Blocked(_)))
                if matches!(harness.start_of(&id).await, Err(Error::NotFound(_))) =>
            {
                parent.report_empty(call, &id, true);
                Err(ToolError::not_done(error))
            }
            Err(error) => Err(parent.abort(error)),
        }
    }

    /// Takes back the child's effects outside files, last first. Use it in the tool's `undo`. The parent's workspace
    /// restores the files.
    pub async fn undo(&self) -> Result<(), ToolError> {
        let (harness, id) = self.bind(&Session::of(&self.cx), Risk::Reversible)?;
        let Some(owner) = unless_gone(harness.own_idle(id).await).map_err(ToolError::not_done)?
        else {
            return Ok(());
        };
        owner.0.undo_as_child().await
    }

    fn bind(&self, parent: &Arc<Session>, risk: Risk) -> Result<(Harness, RunId), ToolError> {
        let own = self.harness.as_ref().map(|harness| &*harness.shared);
        let parts = parent
            .child_parts(own, Some(risk))
            .map_err(ToolError::not_done)?;
        Ok((
            Harness::new(parts, self.cx.scope()),
            parent.child_id(&self.cx, &self.suffix),
        ))
    }

    async fn drive(
        &self,
        parent: &Session,
        harness: &Harness,
        id: &RunId,
        contract: Contract,
    ) -> Result<Receipt> {
        for mail in parent.mail_for_child(&self.cx, id) {
            if let Mail::Answer(request, signed) = mail {
                // After a crash the child may have had this answer already, and then refuses it.
                if let Err(error @ Error::Store(_)) = harness.answer(id, request, signed).await {
                    return Err(error);
                }
            } else {
                harness.cancel(id).await?;
                harness.advance(id).await?;
            }
        }
        match harness.receipt(id).await {
            Err(Error::NotFound(_)) => {
                harness
                    .run(contract)
                    .id(id)
                    .caller(self.cx.caller::<crate::Value>()?)
                    .await
            }
            // The tool has had this outcome already. Only a child that was stopped from outside goes on.
            Ok(receipt)
                if matches!(
                    receipt.stopped(),
                    Some(Stop::Loop | Stop::Blocked(_) | Stop::Strategy(_))
                ) =>
            {
                Ok(receipt)
            }
            _ => harness.resume(id).await,
        }
    }
}

impl Harness {
    /// This harness as a part of the run in `cx`, for a tool or verifier that consults an agent of its own.
    ///
    /// It masks that run's secrets and needs its permission, as a [`Child`] does, but keeps its own workspace, store,
    /// hooks, approver and models. Build it on [`Context::model`] or [`Context::meter`] to share the budget.
    pub fn within(&self, cx: &Context) -> Result<Self> {
        let own = &*self.shared;
        let mut parts = Session::of(cx).child_parts(Some(own), None)?;
        parts.ext.workspaces.clone_from(&own.ext.workspaces);
        parts.ext.hooks.clone_from(&own.ext.hooks);
        parts.ext.approver.clone_from(&own.ext.approver);
        parts.store.clone_from(&own.store);
        parts.models.clone_from(&own.models);
        Ok(Self::new(parts, cx.scope()))
    }

    /// The secrets that it has been given. A tool that runs it as a [`Child`] returns them as
    /// [its own](crate::Tool::secrets), so that the parent masks them too.
    pub fn secrets(&self) -> Vec<String> {
        self.shared.masker.secrets()
    }
}
