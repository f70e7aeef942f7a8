//! What the targets share. Each reaches a parser through the public API, by the route that a user's input takes.

mod server;

use std::{fs, path::Path, sync::LazyLock};

use harness_core::{Builder, Context, testing::Kit};
use harness_tools::Folder;
pub use server::{Response, Server};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// The first `N` fields of an input, which a form feed separates. So any text file is a seed.
pub fn fields<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut fields = input.splitn(N, |byte| *byte == 0x0c);
    std::array::from_fn(|_| fields.next().unwrap_or_default())
}

/// The same fields as text.
pub fn texts<const N: usize>(input: &[u8]) -> [String; N] {
    fields(input).map(|field| String::from_utf8_lossy(field).into_owned())
}

/// `text` in pieces of 1 to 16 characters, as `sizes` dictates.
pub fn pieces<'a>(mut text: &'a str, sizes: &[u8]) -> Vec<&'a str> {
    let mut sizes = sizes.iter().cycle().map(|size| usize::from(size % 16) + 1);
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let piece;
        (piece, text) = text.split_at(text.ceil_char_boundary(sizes.next().unwrap_or(1)));
        pieces.push(piece);
    }
    pieces
}

/// The item of `from` that the byte at `at` of `choices` selects.
pub fn pick<'a>(from: &[&'a str], choices: &[u8], at: usize) -> &'a str {
    from[usize::from(*choices.get(at).unwrap_or(&0)) % from.len()]
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    });
    RUNTIME.block_on(work)
}

/// The context of a run that stays open.
pub fn context(builder: Builder) -> Context {
    Box::leak(Box::new(block_on(Kit::new(builder)))).context()
}

/// A workspace in a temporary folder.
pub struct Project {
    pub folder: Folder,
    _directory: TempDir,
}

impl Project {
    pub fn empty() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self {
            folder: Folder::open(&directory).unwrap(),
            _directory: directory,
        }
    }

    /// Returns false if the file system refuses the name, or the path would lead out of the folder.
    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> bool {
        let is_inside = path
            .as_ref()
            .components()
            .all(|part| matches!(part, std::path::Component::Normal(_)));
        let path = self.folder.root().join(path);
        is_inside
            && fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(path, bytes))
                .is_ok()
    }

    pub fn builder(&self) -> Builder {
        harness_core::testing::builder().workspace(self.folder.clone())
    }
}
