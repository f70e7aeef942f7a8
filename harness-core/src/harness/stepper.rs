use super::{
    Harness,
    open::Opened,
    run::{Run, finish},
};
use crate::{Receipt, Result, Status, journal::Event, trajectory::Step};

/// A run that the application drives one step at a time. It owns the run until it is finished or dropped.
///
/// The time between two steps does not count against the run's limit, and a change to the workspace in that time is
/// someone else's. Dropping it leaves the run resumable, with nothing to repeat.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, Risk, model::Reply, testing::Scripted, tool};
///
/// let model = Scripted::new([Reply::call("status", "{}"), Reply::text("All is well.")]);
/// let status = tool("status", "Check the site", |(): ()| async { "up" }).risk(Risk::Read);
/// let harness = Harness::builder(model).tool(status).build()?;
///
/// let mut run = harness.run("Is the site up?").stepwise().await?;
/// while let Some(step) = run.step().await? {
///     println!("{} calls, {} tokens so far", step.calls.len(), run.receipt().usage().tokens);
/// }
/// assert_eq!(run.finish().await?.answer(), Some("All is well."));
/// # Ok(()) }
/// ```
#[must_use]
pub struct Stepper {
    harness: Harness,
    opened: Opened,
}

crate::debug::debug!(Stepper, harness);

impl Run {
    /// Takes ownership of the run and makes the request durable, but takes no step yet.
    pub async fn stepwise(self) -> Result<Stepper> {
        let opened = self.harness.open(self.task, self.options).await?;
        opened.secure().await?;
        Ok(Stepper {
            harness: self.harness,
            opened,
        })
    }
}

impl Stepper {
    /// Asks the model once, and does all that follows from its reply: calls, checks and feedback.
    ///
    /// It returns `None` once the run has ended, stopped or begun to wait. A step that waits for an answer is returned
    /// with the calls that have a result.
    pub async fn step(&mut self) -> Result<Option<Step>> {
        self.resume();
        let Opened::Owned(owner, until) = &self.opened else {
            return Ok(None);
        };
        let session = &owner.0;
        let before = session.read(|state| state.step);
        // A step that was interrupted, or that waited, is finished first.
        let is_half_done = session
            .read(|state| state.status == Status::Running && state.calls.open_from(0).is_some());
        session
            .advance(*until, Some(before + u64::from(!is_half_done)))
            .await?;
        let mut step = session.read(|state| {
            state
                .trajectory
                .steps
                .last()
                .filter(|_| is_half_done || state.step > before)
                .cloned()
        });
        for call in step.iter_mut().flat_map(|step| &mut step.calls) {
            call.arguments = session.shared.masker.text(&call.arguments).into_owned();
        }
        Ok(step)
    }

    /// The run's receipt as it stands. Its status is `running` while there are steps left to take.
    pub fn receipt(&self) -> Receipt {
        match &self.opened {
            Opened::Idle(receipt) => Receipt::clone(receipt),
            Opened::Owned(owner, _) => owner.0.receipt(),
        }
    }

    /// Takes the steps that are left, if there are any, and gives the run up.
    pub async fn finish(self) -> Result<Receipt> {
        self.resume();
        finish(&self.harness, self.opened).await
    }

    /// Marks the time since the last step as idle, and has the workspace looked at again.
    fn resume(&self) {
        if let Opened::Owned(owner, _) = &self.opened
            && owner.0.read(|state| state.status == Status::Running)
        {
            owner.0.drop_children();
            owner.0.record(Event::Resumed { terms: None });
        }
    }
}
