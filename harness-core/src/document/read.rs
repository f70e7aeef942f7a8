use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

/// Reads a UTF-8 file of at most `mebibytes`.
pub fn read_text(path: impl AsRef<Path>, mebibytes: u64) -> io::Result<String> {
    let (path, most, mut bytes) = (path.as_ref(), mebibytes << 20, Vec::new());
    let about = fs::metadata(path)?;
    // Opening a named pipe waits for a writer. One that the shell hands over is open already.
    let is_handed = ["/dev/stdin", "/dev/fd", "/proc/self/fd"]
        .iter()
        .any(|open| path.starts_with(open));
    if !about.is_file() && !is_handed {
        return Err(io::Error::other(if about.is_dir() {
            "this is a folder"
        } else {
            "this is not an ordinary file"
        }));
    }
    if about.len() > most || File::open(path)?.take(most + 1).read_to_end(&mut bytes)? as u64 > most
    {
        return Err(io::Error::other(format!(
            "the file is larger than the limit of {mebibytes} MiB"
        )));
    }
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    text.ok_or_else(|| io::Error::other("this is not UTF-8 text; save it as UTF-8"))
}
