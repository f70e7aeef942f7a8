//! What an agent acts with: a confined workspace, sandboxed commands, rules and undo.
