//! Verifiers that turn an agent's claims into evidence.
