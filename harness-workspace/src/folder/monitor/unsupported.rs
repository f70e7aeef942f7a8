//! On this system nothing announces changes, so every reader looks at everything.

use std::{collections::VecDeque, io, path::Path};

pub(super) enum Watcher {}

impl Watcher {
    pub(super) fn new() -> Option<Self> {
        None
    }

    pub(super) fn watch(&mut self, _: &Path, _: &str) -> io::Result<()> {
        match *self {}
    }

    pub(super) fn read(&mut self, _: &Path, _: &mut VecDeque<(String, bool)>) -> bool {
        match *self {}
    }
}
