//! Shorthands for the command's two kinds of error: the user's mistake, which exits with 2, and any other failure.

use std::fmt::Display;

use harness_core::{Error, Result};

/// Returns the user's mistake, with a formatted message.
macro_rules! bail {
    ($($message:tt)*) => {
        return Err(harness_core::Error::Invalid(format!($($message)*)))
    };
}

/// Returns a failure that is not the user's mistake, with a formatted message.
macro_rules! fail {
    ($($message:tt)*) => {
        return Err(harness_core::Error::Environment(format!($($message)*)))
    };
}

/// Puts the name of what went wrong, such as a file, in front of an error.
pub trait Context<T> {
    /// The error is not the user's mistake.
    fn context(self, what: impl Display) -> Result<T>;
    /// The error is the user's mistake.
    fn invalid(self, what: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, what: impl Display) -> Result<T> {
        self.map_err(|why| Error::Environment(format!("{what}: {why}")))
    }

    fn invalid(self, what: impl Display) -> Result<T> {
        self.map_err(|why| Error::Invalid(format!("{what}: {why}")))
    }
}
