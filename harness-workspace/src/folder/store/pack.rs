//! A pack is its objects, then a row for each (hash, offset, length), then the number of rows. It gets its
//! name only once it is whole, and never changes.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use blake3::Hash;
use tempfile::NamedTempFile;

use super::{
    Store,
    chunks::{self, Recipe, Sizes},
    hash_of,
};
use crate::folder::disk;

const ROW: usize = 48;
/// This bit of a row's length says that the pack holds the object's [`Recipe`].
const CHUNKED: u64 = 1 << 63;
/// A file up to this size is read into memory at once.
const MAX_BUFFERED_BYTES: u64 = 1 << 20;

/// Where an object lies in its pack.
#[derive(Clone, Copy)]
pub(in crate::folder) struct Row {
    pub(super) offset: u64,
    pub(in crate::folder) length: u64,
    pub(in crate::folder) is_chunked: bool,
}

pub(in crate::folder) fn packs(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = disk::children(dir)?;
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "pack")
    });
    Ok(paths)
}

pub(in crate::folder) fn rows(pack: &Path) -> io::Result<Vec<(Hash, Row)>> {
    let file = File::open(pack)?;
    let mut count = [0; 8];
    let end = file
        .metadata()?
        .len()
        .checked_sub(8)
        .ok_or(io::ErrorKind::InvalidData)?;
    file.read_exact_at(&mut count, end)?;
    let size = u64::from_le_bytes(count)
        .checked_mul(ROW as u64)
        .filter(|size| *size <= end);
    let mut table = vec![0; size.ok_or(io::ErrorKind::InvalidData)? as usize];
    let start = end - table.len() as u64;
    file.read_exact_at(&mut table, start)?;
    if pack
        .file_stem()
        .is_none_or(|name| name != blake3::hash(&table).to_hex().as_str())
    {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let row = |row: &[u8]| {
        let (hash, place) = row.split_first_chunk()?;
        let length = u64::from_le_bytes(*place.last_chunk()?);
        let row = Row {
            offset: u64::from_le_bytes(*place.first_chunk()?),
            length: length & !CHUNKED,
            is_chunked: length & CHUNKED != 0,
        };
        Some((Hash::from_bytes(*hash), row))
    };
    Ok(table.chunks_exact(ROW).filter_map(row).collect())
}

/// New objects on their way into the store.
pub(in crate::folder) struct Pack<'a> {
    store: &'a Store,
    file: Option<BufWriter<NamedTempFile>>,
    rows: HashMap<Hash, Row>,
    length: u64,
}

impl<'a> Pack<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        Self {
            store,
            file: None,
            rows: HashMap::new(),
            length: 0,
        }
    }

    fn row(&self, hash: &Hash) -> Option<Row> {
        let stored = || Some(self.store.index.lock().objects.get(hash)?.row);
        self.rows.get(hash).copied().or_else(stored)
    }

    /// A recipe does not prove that its chunks are there: a prune may have been cut short.
    fn has_whole(&self, hash: &Hash) -> bool {
        self.row(hash).is_some_and(|row| !row.is_chunked)
    }

    /// Adds the content of a file or link.
    pub(in crate::folder) fn add(&mut self, bytes: &[u8]) -> io::Result<Hash> {
        self.add_as(bytes, chunks::FILE)
    }

    pub(in crate::folder) fn add_listing(&mut self, listing: &[u8]) -> io::Result<Hash> {
        self.add_as(listing, chunks::LISTING)
    }

    fn add_as(&mut self, bytes: &[u8], sizes: Sizes) -> io::Result<Hash> {
        let hash = blake3::hash(bytes);
        if self.has_whole(&hash) {
            return Ok(hash);
        }
        if sizes.fits(bytes.len()) {
            return self.write(hash, bytes, false).map(|()| hash);
        }
        let mut list = Vec::new();
        for chunk in sizes.cut(bytes) {
            list.extend(self.add_as(chunk, sizes)?.as_bytes());
        }
        self.add_recipe(hash, bytes.len() as u64, &list)
    }

    /// Adds a file that was found to have `size` bytes. It may still be growing or shrinking.
    pub(in crate::folder) fn add_file(&mut self, mut file: &File, size: u64) -> io::Result<Hash> {
        if size <= MAX_BUFFERED_BYTES {
            let mut bytes = Vec::with_capacity(size as usize + 1);
            file.take(MAX_BUFFERED_BYTES * 2).read_to_end(&mut bytes)?;
            return self.add(&bytes);
        }
        let hash = hash_of(file.take(size))?;
        if self.has_whole(&hash) {
            return Ok(hash);
        }
        file.rewind()?;
        let mut whole = blake3::Hasher::new();
        let mut list = Vec::new();
        chunks::FILE.cut_stream(file.take(size), |chunk| {
            whole.update(chunk);
            self.add(chunk).map(|hash| list.extend(hash.as_bytes()))
        })?;
        self.add_recipe(whole.finalize(), whole.count(), &list)
    }

    fn add_recipe(&mut self, hash: Hash, size: u64, list: &[u8]) -> io::Result<Hash> {
        let list = self.add_as(list, chunks::LIST)?;
        // A file that has shrunk while it was read may be its own only chunk, and is then stored already.
        if self.row(&hash).is_none() {
            self.write(hash, &Recipe { size, list }.bytes(), true)?;
        }
        Ok(hash)
    }

    /// Copies a row of another pack as it is.
    pub(in crate::folder) fn copy_row(
        &mut self,
        mut from: &File,
        hash: Hash,
        row: Row,
    ) -> io::Result<()> {
        from.seek(SeekFrom::Start(row.offset))?;
        let length = io::copy(&mut from.take(row.length), self.writer()?)?;
        self.note(hash, length, row.is_chunked);
        Ok(())
    }

    fn write(&mut self, hash: Hash, bytes: &[u8], is_chunked: bool) -> io::Result<()> {
        self.writer()?.write_all(bytes)?;
        self.note(hash, bytes.len() as u64, is_chunked);
        Ok(())
    }

    fn note(&mut self, hash: Hash, length: u64, is_chunked: bool) {
        let row = Row {
            offset: self.length,
            length,
            is_chunked,
        };
        self.rows.insert(hash, row);
        self.length += length;
    }

    fn writer(&mut self) -> io::Result<&mut BufWriter<NamedTempFile>> {
        let file = match self.file.take() {
            Some(file) => file,
            None => BufWriter::with_capacity(
                1 << 18,
                NamedTempFile::new_in(self.store.part("staged")?)?,
            ),
        };
        Ok(self.file.insert(file))
    }

    /// Makes the objects durable, and returns the new pack's path if there were any.
    pub(in crate::folder) fn finish(self) -> io::Result<Option<PathBuf>> {
        let Some(mut file) = self.file else {
            return Ok(None);
        };
        let mut table = Vec::with_capacity(self.rows.len() * ROW);
        for (hash, row) in &self.rows {
            let flag = if row.is_chunked { CHUNKED } else { 0 };
            table.extend(hash.as_bytes());
            table.extend(row.offset.to_le_bytes());
            table.extend((row.length | flag).to_le_bytes());
        }
        file.write_all(&table)?;
        file.write_all(&(self.rows.len() as u64).to_le_bytes())?;
        let file = file.into_inner().map_err(io::IntoInnerError::into_error)?;
        file.as_file().sync_data()?;
        let path = self
            .store
            .dir
            .join(format!("{}.pack", blake3::hash(&table)));
        file.persist(&path)?;
        File::open(&self.store.dir)?.sync_all()?;
        self.store
            .index
            .lock()
            .add(path.as_path().into(), self.rows);
        Ok(Some(path))
    }
}
