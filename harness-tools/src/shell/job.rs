//! What a call of `run_command` asks of the run's jobs.

/// A job is the processes that one of the model's commands has left running.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Mode {
    /// Runs the line to its end.
    #[default]
    Foreground,
    /// Starts the line on a terminal, as a new job.
    Background(Wait),
    /// Types the line on a job's terminal, unless it is empty, and shows the job's new output.
    Attend(u32, Wait),
    /// Kills a job.
    Stop(u32),
}

/// When a call returns, if that is before its timeout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wait {
    /// When the job has printed something and then paused.
    UntilQuiet,
    /// When the job ends.
    UntilEnd,
}
