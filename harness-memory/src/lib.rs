//! Durable stores for the agent harness.
