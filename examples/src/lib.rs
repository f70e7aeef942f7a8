//! Programs that show the harness at work.
