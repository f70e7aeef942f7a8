//! Model clients for the agent harness.
