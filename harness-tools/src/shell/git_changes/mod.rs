//! Applies the rules to what a command has done in its [private git directory](crate::private_git), and makes the
//! changes that they allow in the real repository.

mod verdict;

use std::{io, sync::Mutex};

use harness_core::{Context, Local, ToolError, Value, json, text::shorten, workspace::Change};
use verdict::{Verdict, describe};

use super::enforce::is_within_rules;
use crate::{
    Folder,
    private_git::{Findings, PrivateGit, Purpose, Record, Transition},
    workspace,
};

/// What has become of the command's changes to files. A commit may hold them, so it shares their fate.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Files {
    Allowed,
    Held,
    Denied,
}

#[derive(Default)]
pub(super) struct Imported {
    /// What to tell the model before the command's output.
    pub(super) text: String,
    pub(super) is_denied: bool,
    pub(super) held: Option<Held>,
}

/// Changes to git's state that wait for approval.
pub(super) struct Held {
    /// What the approver is shown.
    pub(super) text: String,
    pub(super) names: Vec<String>,
}

/// How the call stands while its changes are imported.
#[derive(Clone, Copy, PartialEq)]
enum Call {
    Running,
    /// Nobody can be asked.
    Interrupted,
    /// Nor can the journal be waited for, since the engine itself may be waiting for this.
    Dropped,
}

/// Imports the changes of a command that is cancelled, unless it is emptied first. The files may show a `git stash`
/// or a checkout, and the repository must agree with them.
pub(super) struct ImportOnDrop<'a>(pub(super) Option<&'a Context>);

impl Drop for ImportOnDrop<'_> {
    fn drop(&mut self) {
        if let (Some(cx), Ok(runtime)) = (self.0, tokio::runtime::Handle::try_current()) {
            // It waits only for blocking threads, so it needs none of the runtime's workers.
            let work = || runtime.block_on(import_as(Call::Dropped, None, cx));
            std::thread::scope(|scope| drop(scope.spawn(work).join()));
        }
    }
}

/// A step of an import goes on when its call is dropped, so the import that follows must wait for it.
#[derive(Default)]
struct Importing(Mutex<()>);

impl Local for Importing {}

async fn in_turn<T: Send + 'static>(
    cx: &Context,
    step: impl FnOnce(&Context) -> io::Result<T> + Send + 'static,
) -> Result<T, ToolError> {
    let folder = workspace(cx)?;
    let cx = cx.clone();
    let step = move |_: &Folder| {
        let importing = cx.local::<Importing>();
        let _turn = importing.0.lock();
        step(&cx)
    };
    Ok(folder.blocking(step).await?)
}

pub(super) async fn import(files: Files, cx: &Context) -> Result<Imported, ToolError> {
    import_as(Call::Running, Some(files), cx).await
}

/// Imports what a command had done when the harness died, unless its files have been put back since.
pub(super) async fn import_interrupted(cx: &Context) -> Result<Imported, ToolError> {
    if cx.is_undone() {
        return Ok(Imported::default());
    }
    import_as(Call::Interrupted, None, cx).await
}

async fn import_as(call: Call, files: Option<Files>, cx: &Context) -> Result<Imported, ToolError> {
    let folder = workspace(cx)?;
    let private = PrivateGit::of(folder.root(), Purpose::Work, cx);
    let inspect = {
        let private = private.clone();
        move |cx: &Context| {
            let findings = private.inspect(cx);
            if let Some(findings) = findings.as_ref().filter(|it| it.transitions.is_empty()) {
                private.close(findings, true)?;
            }
            io::Result::Ok(findings)
        }
    };
    let Some(mut findings) = in_turn(cx, inspect).await? else {
        return Ok(Imported::default());
    };
    let mut refused: Vec<_> = findings.refusals.iter().map(failure).collect();
    let mut held = None;
    if !findings.transitions.is_empty() {
        let files = match files {
            Some(files) => files,
            None if is_within_rules(cx).await => Files::Allowed,
            None => Files::Denied,
        };
        let mut verdict = Verdict::default();
        for transition in std::mem::take(&mut findings.transitions) {
            verdict.add(transition, files, call, cx).await;
        }
        refused.append(&mut verdict.refused);
        let mut record = Record::new(folder.root(), &cx.idempotency_key());
        record.held = verdict.held;
        let describe = {
            let waiting = record.held.clone();
            move |_: &Folder| describe(&waiting, &verdict.questions)
        };
        held = folder.blocking(describe).await?;
        refused.extend(make(record, verdict.allowed, call, cx).await?);
        let is_whole = refused.is_empty() && held.is_none();
        let close = move |_: &Context| private.close(&findings, is_whole).map(|()| findings);
        findings = in_turn(cx, close).await?;
    }
    Ok(Imported {
        held,
        ..report(&refused, findings)
    })
}

/// Makes the changes that were held for this call.
pub(super) async fn approve(cx: &Context) -> Result<Imported, ToolError> {
    let key = cx.idempotency_key();
    let load = move |folder: &Folder| Record::load(folder.root(), &key);
    let mut record = workspace(cx)?.blocking(load).await?;
    let approved = record.approve();
    let refused = make(record, approved, Call::Running, cx).await?;
    Ok(report(&refused, Findings::default()))
}

pub(super) async fn undo(kept: &Value, cx: &Context) -> Result<(), ToolError> {
    let key = kept["git"].as_str().unwrap_or_default().to_owned();
    let run = cx.clone();
    let undo = move |folder: &Folder| Record::load(folder.root(), &key)?.undo(&run);
    workspace(cx)?
        .blocking(undo)
        .await
        .map_err(ToolError::not_done)
}

/// Records the transitions, and then makes them. Returns why any could not be made.
async fn make(
    mut record: Record,
    transitions: Vec<Transition>,
    call: Call,
    cx: &Context,
) -> Result<Vec<String>, ToolError> {
    let prepare = move |_: &Context| {
        let errors: Vec<_> = transitions
            .into_iter()
            .filter_map(|it| record.add(it).err())
            .collect();
        record.save().map(|()| (record, errors))
    };
    let (mut record, mut errors) = in_turn(cx, prepare).await?;
    let intend = async |changes: &[Change]| {
        let durable = cx.intend_side_effects(changes, json!({"git": cx.idempotency_key()}));
        if call == Call::Dropped {
            Ok(())
        } else {
            durable.await
        }
    };
    let intended = record.summary();
    if !intended.is_empty() {
        intend(&intended).await?;
    }
    let apply = move |_: &Context| {
        let errors = record.apply();
        if !errors.is_empty() {
            record.save()?;
        }
        io::Result::Ok((record.summary(), errors))
    };
    let (made, failures) = in_turn(cx, apply).await?;
    if made != intended {
        intend(&made).await?;
    }
    errors.extend(failures);
    Ok(errors.iter().map(failure).collect())
}

fn failure(why: &io::Error) -> String {
    format!("all but any new stash, since {why}")
}

fn report(refused: &[String], findings: Findings) -> Imported {
    let mut text = String::new();
    if !refused.is_empty() {
        text = format!(
            "The command ran, but these changes to git's state were taken back. See `git status` for where that leaves \
             its changes to files.\n- {}\n\n",
            shorten(&refused.join("\n- "), 2000)
        );
    }
    text.extend(
        findings
            .notes
            .iter()
            .take(10)
            .map(|note| format!("{note}\n\n")),
    );
    Imported {
        text,
        is_denied: !refused.is_empty(),
        held: None,
    }
}
