//! Cuts large objects where their content says, with FastCDC, so that an edit changes only the chunks that it touches.
//!
//! An object keeps the hash of its whole content, so no fingerprint depends on where it was cut.

use std::io::{self, Read};

use blake3::Hash;
use fastcdc::v2020::FastCDC;

/// The least, the average and the greatest size of a chunk.
#[derive(Clone, Copy)]
pub(super) struct Sizes(usize, usize, usize);

pub(super) const FILE: Sizes = Sizes(8 << 10, 32 << 10, 128 << 10);
/// A directory's listing changes at every step that touches a file below it.
pub(super) const LISTING: Sizes = Sizes(512, 1024, 2048);
/// The list of an object's chunks is itself an object, so a change costs the logarithm of the object's size.
pub(super) const LIST: Sizes = Sizes(128, 256, 1024);

/// How many chunks of the greatest size are read at once.
const CHUNKS_IN_BUFFER: usize = 16;

impl Sizes {
    /// Whether an object is stored whole. Any other has at least two chunks, so none of them has its hash.
    pub(super) fn fits(self, length: usize) -> bool {
        length <= self.2
    }

    pub(super) fn cut(self, bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
        FastCDC::new(bytes, self.0, self.1, self.2)
            .map(|chunk| &bytes[chunk.offset..][..chunk.length])
    }

    /// Like [`cut`](Self::cut), with a bounded buffer.
    pub(super) fn cut_stream(
        self,
        mut from: impl Read,
        mut each: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let wanted = self.2 * CHUNKS_IN_BUFFER;
        let mut buffer = Vec::new();
        loop {
            let is_last = from.by_ref().take(wanted as u64).read_to_end(&mut buffer)? < wanted;
            let mut done = 0;
            for chunk in self.cut(&buffer) {
                // The end of the buffer must not decide where a chunk ends.
                if !is_last && self.fits(buffer.len() - done) {
                    break;
                }
                each(chunk)?;
                done += chunk.len();
            }
            if is_last {
                return Ok(());
            }
            buffer.drain(..done);
        }
    }
}

/// What a pack holds in place of a chunked object.
pub(super) struct Recipe {
    pub(super) size: u64,
    /// The object that holds the hashes of the chunks, in order.
    pub(super) list: Hash,
}

impl Recipe {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let (size, list) = bytes.split_first_chunk()?;
        Some(Self {
            size: u64::from_le_bytes(*size),
            list: Hash::from_slice(list).ok()?,
        })
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        [&self.size.to_le_bytes()[..], self.list.as_bytes()].concat()
    }
}

pub(super) fn listed(list: &[u8]) -> impl Iterator<Item = Hash> {
    list.as_chunks().0.iter().copied().map(Hash::from_bytes)
}
