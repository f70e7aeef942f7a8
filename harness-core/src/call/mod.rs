//! What a tool call touches, what is decided about it and what comes of it, as data.

mod decision;
mod error;
mod output;

pub use decision::{Actor, Decision};
pub(crate) use error::Suspend;
pub use error::{CallError, Effect, Failure, ToolError};
pub use output::{IntoOutput, Output};

/// What a tool found out about an interrupted call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Settled {
    /// It took effect, with this result.
    Happened(Output),
    /// It did not and no longer can, so it is run again.
    DidNotHappen,
    /// The tool cannot tell, so a person is asked.
    Unknown,
}

/// Something that a call touches. Paths are relative to the workspace, with `/` between their parts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// A path that is read.
    Read(String),
    /// A path outside the workspace but in its repository, such as `../shared/lib.rs`, that a command can read.
    ReadAbove(String),
    /// A path that is created or changed.
    Write(String),
    /// A path that is only added to.
    Append(String),
    /// A path that is removed.
    Delete(String),
    /// A shell command line.
    Command(String),
    /// A host on the network.
    Host(String),
    /// A git branch that is made, committed to or pushed.
    Branch(String),
}
