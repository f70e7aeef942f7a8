//! A project on disk, for the tests of its map and rules.

use harness_core::{Builder, Harness, model::Reply, testing::Scripted};
use harness_tools::{Folder, files};

pub struct Project(pub tempfile::TempDir);

impl Project {
    pub fn of(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        files
            .iter()
            .for_each(|(path, text)| project.write(path, text));
        project
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    pub fn link(&self, path: &str, to: impl AsRef<std::path::Path>) {
        std::os::unix::fs::symlink(to, self.0.path().join(path)).unwrap();
    }

    pub fn folder(&self) -> Folder {
        Folder::open(&self.0).unwrap()
    }

    pub fn builder(&self, model: &Scripted) -> Builder {
        Harness::builder(model.clone())
            .workspace(self.folder())
            .tools(files::tools())
    }
}

/// A model that makes these calls, and then says that it is done for as long as it is asked.
pub fn script(calls: impl IntoIterator<Item = Reply>) -> Scripted {
    let calls = Vec::from_iter(calls);
    Scripted::from_fn(move |step, _| Ok(calls.get(step).cloned().unwrap_or(Reply::text("Done."))))
}

/// How often each request holds `text`.
pub fn sightings(model: &Scripted, text: &str) -> Vec<usize> {
    let requests = model.requests().into_iter();
    requests
        .map(|seen| {
            seen.messages
                .iter()
                .map(|message| message.text().matches(text).count())
                .sum()
        })
        .collect()
}
