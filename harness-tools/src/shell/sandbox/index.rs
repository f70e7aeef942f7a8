//! Marks entries of git's index as unchanged.

/// In an entry of the index: the file's status and a SHA-1, which come before two bytes of flags and the path.
const FLAGS_AT: usize = 60;
const ASSUME_UNCHANGED: u8 = 0x80;
const EXTENDED: u8 = 0x40;

/// `None` if there is nothing to mark, or the index is not of version 2 or 3 with SHA-1. See gitformat-index(5).
pub(super) fn mark(mut index: Vec<u8>, is_hidden: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    let [b'D', b'I', b'R', b'C', 0, 0, 0, 2 | 3, count @ ..] = *index.first_chunk::<12>()? else { return None };
    let (mut at, mut any) = (12, false);
    for _ in 0..u32::from_be_bytes(count) {
        let ([high, low], rest) = index.get_mut(at + FLAGS_AT..)?.split_first_chunk_mut::<2>()?;
        let more_flags = if *high & EXTENDED == 0 { 0 } else { 2 };
        let path = rest.get(more_flags..)?.split(|byte| *byte == 0).next()?;
        if path.len() != usize::from(u16::from_be_bytes([*high & 0x0f, *low])) {
            return None;
        }
        if is_hidden(path) {
            (*high, any) = (*high | ASSUME_UNCHANGED, true);
        }
        at += (FLAGS_AT + 2 + more_flags + path.len() + 1).next_multiple_of(8);
    }
    // Zeros say that there is no checksum.
    index.last_chunk_mut::<20>()?.fill(0);
    any.then_some(index)
}
