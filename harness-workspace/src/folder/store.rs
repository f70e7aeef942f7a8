//! A content-addressed store, in pack files. A checkpoint adds at most one pack, so it costs one sync however much is new.
//!
//! A pack is its objects, then a row for each (hash, offset, length), then the number of rows. It gets its
//! name only once it is whole, and never changes.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use blake3::Hash;
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::{disk, with_path};

const ROW: usize = 48;
/// An object up to this size is hashed in memory, before anything is written.
const MAX_BUFFERED_BYTES: u64 = 1 << 20;
const MAX_TEXT_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct Store {
    pub(super) dir: PathBuf,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    generation: String,
    packs: HashSet<Arc<Path>>,
    objects: HashMap<Hash, Place>,
}

#[derive(Clone)]
struct Place {
    pack: Arc<Path>,
    offset: u64,
    length: u64,
}

/// The store, with a shared lock that keeps it from being pruned.
pub(super) struct Objects<'a> {
    pub(super) store: &'a Store,
    /// Changes whenever objects may have gone, which invalidates every cache.
    pub(super) generation: String,
    pub(super) hold: File,
}

impl Store {
    pub(super) fn new(dir: PathBuf) -> Self {
        Self {
            dir,
            index: Mutex::default(),
        }
    }

    pub(super) fn open(&self) -> io::Result<Objects<'_>> {
        let hold = self.lock_file("era")?;
        hold.lock_shared()?;
        if hold.metadata()?.len() == 0 {
            hold.unlock()?;
            hold.lock()?;
            new_generation(&hold)?;
        }
        self.held(hold)
    }

    pub(super) fn held(&self, mut hold: File) -> io::Result<Objects<'_>> {
        hold.rewind()?;
        let generation = io::read_to_string(&hold)?;
        let mut index = self.index.lock();
        if index.generation != generation {
            let mut fresh = Index {
                generation: generation.clone(),
                ..Index::default()
            };
            fresh.load(&self.dir)?;
            *index = fresh;
        }
        Ok(Objects {
            store: self,
            generation,
            hold,
        })
    }

    /// Opens a file to lock, and first makes the store if it is not there.
    pub(super) fn lock_file(&self, name: &str) -> io::Result<File> {
        let open = || {
            File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(self.dir.join(name))
        };
        open()
            .or_else(|_| self.create().and_then(|()| open()))
            .map_err(with_path(self.dir.display()))
    }

    fn create(&self) -> io::Result<()> {
        disk::create_private_dir(&self.dir)?;
        let state = self
            .dir
            .parent()
            .filter(|parent| parent.ends_with(".harness"))
            .unwrap_or(&self.dir);
        if !state.join(".gitignore").exists() {
            fs::write(state.join(".gitignore"), "*\n")?;
        }
        self.dir
            .ancestors()
            .skip(1)
            .take(2)
            .for_each(|parent| drop(File::open(parent).and_then(|dir| dir.sync_all())));
        Ok(())
    }

    /// A subdirectory of the store, which is created if it is missing.
    pub(super) fn part(&self, name: &str) -> io::Result<PathBuf> {
        let part = self.dir.join(name);
        disk::create_private_dir(&part).map(|()| part)
    }
}

pub(super) fn new_generation(hold: &File) -> io::Result<()> {
    hold.write_all_at(disk::unique()?.as_bytes(), 0)
}

impl Index {
    fn load(&mut self, dir: &Path) -> io::Result<()> {
        for pack in packs(dir)? {
            let pack: Arc<Path> = pack.into();
            if !self.packs.contains(&pack) {
                // A damaged pack is skipped, so only the states that need it fail to load.
                match rows(&pack) {
                    Err(error) if error.kind() == io::ErrorKind::InvalidData => {}
                    rows => self.add(pack, rows?),
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, pack: Arc<Path>, rows: impl IntoIterator<Item = (Hash, (u64, u64))>) {
        let place = |(hash, (offset, length))| {
            (
                hash,
                Place {
                    pack: pack.clone(),
                    offset,
                    length,
                },
            )
        };
        self.objects.extend(rows.into_iter().map(place));
        self.packs.insert(pack);
    }
}

pub(super) fn packs(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = disk::children(dir)?;
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "pack")
    });
    Ok(paths)
}

pub(super) fn rows(pack: &Path) -> io::Result<Vec<(Hash, (u64, u64))>> {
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
        let offset = place.first_chunk()?;
        let length = place.last_chunk()?;
        Some((
            Hash::from_bytes(*hash),
            (u64::from_le_bytes(*offset), u64::from_le_bytes(*length)),
        ))
    };
    Ok(table.chunks_exact(ROW).filter_map(row).collect())
}

impl Objects<'_> {
    pub(super) fn read(&self, hash: &Hash) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(hash, &mut bytes).map(|()| bytes)
    }

    /// An object's bytes, unless they are binary or too many to compare.
    pub(super) fn text(&self, hash: &Hash) -> io::Result<Option<Vec<u8>>> {
        if !self
            .reader(hash)
            .is_ok_and(|all| all.limit() <= MAX_TEXT_BYTES)
        {
            return Ok(None);
        }
        Ok(Some(self.read(hash)?).filter(|bytes| !bytes.contains(&0)))
    }

    /// Writes an object out, and fails if it is not what its hash says.
    pub(super) fn copy(&self, hash: &Hash, to: &mut impl Write) -> io::Result<()> {
        if copy_hashed(self.reader(hash)?, to)?.0 == *hash {
            return Ok(());
        }
        Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("a snapshot in {} is damaged", self.store.dir.display()),
        ))
    }

    /// Writes an object to a new file that only its owner can read.
    pub(super) fn export(&self, hash: &Hash, file: &Path) -> io::Result<()> {
        disk::create_private_dir(disk::directory_of(file))?;
        self.copy(
            hash,
            &mut File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(file)?,
        )
    }

    pub(super) fn reader(&self, hash: &Hash) -> io::Result<io::Take<File>> {
        let mut index = self.store.index.lock();
        if !index.objects.contains_key(hash) {
            // Another process may have saved it.
            index.load(&self.store.dir)?;
        }
        let place = index.objects.get(hash).ok_or_else(|| {
            let dir = self.store.dir.display();
            io::Error::new(
                io::ErrorKind::NotFound,
                format!("a snapshot is no longer in {dir}: it was pruned or removed"),
            )
        })?;
        let mut pack = File::open(&place.pack).map_err(with_path(place.pack.display()))?;
        pack.seek(SeekFrom::Start(place.offset))?;
        Ok(pack.take(place.length))
    }

    /// Notes that a state, or with an `extension` a file, is in use now, for pruning by age.
    pub(super) fn touch(&self, hash: &Hash, extension: &str) -> io::Result<()> {
        let mark = File::create(self.store.part("taken")?.join(format!("{hash}{extension}")))?;
        mark.set_modified(std::time::SystemTime::now())
    }

    pub(super) fn pack(&self) -> Pack<'_> {
        Pack {
            store: self.store,
            file: None,
            rows: HashMap::new(),
            length: 0,
        }
    }
}

/// Copies all that `from` holds, and returns its hash and length.
pub(super) fn copy_hashed(mut from: impl Read, to: &mut impl Write) -> io::Result<(Hash, u64)> {
    let mut hasher = blake3::Hasher::new();
    let mut buffer = Vec::with_capacity(1 << 16);
    while from.by_ref().take(1 << 16).read_to_end(&mut buffer)? > 0 {
        hasher.update(&buffer);
        to.write_all(&buffer)?;
        buffer.clear();
    }
    Ok((hasher.finalize(), hasher.count()))
}

/// New objects on their way into the store.
pub(super) struct Pack<'a> {
    store: &'a Store,
    file: Option<BufWriter<NamedTempFile>>,
    rows: HashMap<Hash, (u64, u64)>,
    length: u64,
}

impl Pack<'_> {
    fn has(&self, hash: &Hash) -> bool {
        self.rows.contains_key(hash) || self.store.index.lock().objects.contains_key(hash)
    }

    pub(super) fn add(&mut self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = blake3::hash(bytes);
        if !self.has(&hash) {
            self.writer()?.write_all(bytes)?;
            self.note(hash, bytes.len() as u64);
        }
        Ok(hash)
    }

    pub(super) fn add_file(&mut self, mut file: &File) -> io::Result<Hash> {
        let size = file.metadata()?.len();
        if size <= MAX_BUFFERED_BYTES {
            let mut bytes = Vec::with_capacity(size as usize + 1);
            file.take(MAX_BUFFERED_BYTES * 2).read_to_end(&mut bytes)?;
            return self.add(&bytes);
        }
        let (hash, _) = copy_hashed(file.take(size), &mut io::sink())?;
        if self.has(&hash) {
            Ok(hash)
        } else {
            file.rewind().and_then(|()| self.append(file.take(size)))
        }
    }

    /// Adds an object whether or not the store has it.
    pub(super) fn append(&mut self, from: impl Read) -> io::Result<Hash> {
        let (hash, length) = copy_hashed(from, self.writer()?)?;
        self.note(hash, length);
        Ok(hash)
    }

    fn note(&mut self, hash: Hash, length: u64) {
        self.rows.insert(hash, (self.length, length));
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
    pub(super) fn finish(self) -> io::Result<Option<PathBuf>> {
        let Some(mut file) = self.file else {
            return Ok(None);
        };
        let mut table = Vec::with_capacity(self.rows.len() * ROW);
        for (hash, (offset, length)) in &self.rows {
            table.extend(
                hash.as_bytes()
                    .iter()
                    .chain(&offset.to_le_bytes())
                    .chain(&length.to_le_bytes()),
            );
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
