//! What the targets share.

use std::sync::LazyLock;

use harness_core::{Builder, Context, testing::Kit};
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

/// Stands in for the function of this name in `harness-verify`.
pub fn require(fine: bool, problem: &str) -> Result<(), String> {
    if fine { Ok(()) } else { Err(problem.into()) }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(work)
}

/// The context of a run that stays open.
pub fn context(builder: Builder) -> Context {
    Box::leak(Box::new(block_on(Kit::new(builder)))).context()
}
