//! The harness command.
