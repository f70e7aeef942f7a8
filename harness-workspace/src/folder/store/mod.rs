//! A content-addressed store, in [pack files](pack). A checkpoint adds at most one pack, so it costs one sync however
//! much is new. A large object is stored in [chunks], which its versions share.

mod chunks;
mod pack;

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use blake3::Hash;
use parking_lot::Mutex;

use super::{disk, uncounted::Products, with_path};
use chunks::Recipe;
pub(super) use pack::{Pack, Row, packs, rows};

const MAX_TEXT_BYTES: u64 = 16 << 20;
const BUFFER_BYTES: u64 = 128 << 10;
/// Each level of chunks is several times smaller than the one above, so only a damaged store has more.
const MAX_LEVELS: usize = 32;

#[derive(Default)]
pub(super) struct Store {
    pub(super) dir: PathBuf,
    pub(super) products: Products,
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
    row: Row,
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
            ..Self::default()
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
        io::Seek::rewind(&mut hold)?;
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

    fn add(&mut self, pack: Arc<Path>, rows: impl IntoIterator<Item = (Hash, Row)>) {
        let place = |(hash, row)| {
            let pack = pack.clone();
            (hash, Place { pack, row })
        };
        self.objects.extend(rows.into_iter().map(place));
        self.packs.insert(pack);
    }
}

impl Objects<'_> {
    pub(super) fn read(&self, hash: &Hash) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(hash, &mut bytes).map(|()| bytes)
    }

    /// An object's bytes, unless they are binary or too many to compare.
    pub(super) fn text(&self, hash: &Hash) -> io::Result<Option<Vec<u8>>> {
        if !self.size(hash).is_ok_and(|size| size <= MAX_TEXT_BYTES) {
            return Ok(None);
        }
        Ok(Some(self.read(hash)?).filter(|bytes| !bytes.contains(&0)))
    }

    /// Writes an object out, and fails if it is not what its hash says.
    pub(super) fn copy(&self, hash: &Hash, to: &mut impl Write) -> io::Result<()> {
        let mut reader = Reader::new(self);
        let mut hasher = blake3::Hasher::new();
        reader.read(hash, MAX_LEVELS, &mut |bytes| {
            hasher.update(bytes);
            to.write_all(bytes)
        })?;
        if hasher.finalize() == *hash {
            Ok(())
        } else {
            Err(self.damaged())
        }
    }

    fn damaged(&self) -> io::Error {
        io::Error::new(
            io::ErrorKind::InvalidData,
            format!("a snapshot in {} is damaged", self.store.dir.display()),
        )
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

    pub(super) fn has(&self, hash: &Hash) -> bool {
        self.place(hash).is_ok_and(|place| place.pack.exists())
    }

    fn size(&self, hash: &Hash) -> io::Result<u64> {
        let place = self.place(hash)?;
        if place.row.is_chunked {
            Ok(Reader::new(self).recipe(&place)?.size)
        } else {
            Ok(place.row.length)
        }
    }

    /// The objects that are needed to read a chunked row of `pack`.
    pub(super) fn chunks(&self, pack: &Path, row: Row) -> io::Result<Vec<Hash>> {
        let pack = pack.into();
        let recipe = Reader::new(self).recipe(&Place { pack, row })?;
        let list = self.read(&recipe.list)?;
        Ok(chunks::listed(&list).chain([recipe.list]).collect())
    }

    fn place(&self, hash: &Hash) -> io::Result<Place> {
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
        Ok(place.clone())
    }

    /// Notes that a state, or with an `extension` a file, is in use now, for pruning by age.
    pub(super) fn touch(&self, hash: &Hash, extension: &str) -> io::Result<()> {
        let mark = File::create(self.store.part("taken")?.join(format!("{hash}{extension}")))?;
        mark.set_modified(std::time::SystemTime::now())
    }

    pub(super) fn pack(&self) -> Pack<'_> {
        Pack::new(self.store)
    }
}

/// Reads objects, and keeps the last pack open, since neighbouring chunks are mostly in the same one.
struct Reader<'a> {
    objects: &'a Objects<'a>,
    open: Option<(Arc<Path>, File)>,
}

type Sink<'a> = dyn FnMut(&[u8]) -> io::Result<()> + 'a;

impl<'a> Reader<'a> {
    fn new(objects: &'a Objects<'a>) -> Self {
        Self {
            objects,
            open: None,
        }
    }

    fn read(&mut self, hash: &Hash, levels: usize, to: &mut Sink) -> io::Result<()> {
        let place = self.objects.place(hash)?;
        if !place.row.is_chunked {
            return self.read_row(&place, to);
        }
        let levels = levels
            .checked_sub(1)
            .ok_or_else(|| self.objects.damaged())?;
        let recipe = self.recipe(&place)?;
        let mut list = Vec::new();
        self.read(&recipe.list, levels, &mut |bytes| list.write_all(bytes))?;
        chunks::listed(&list).try_for_each(|chunk| self.read(&chunk, levels, to))
    }

    fn recipe(&mut self, place: &Place) -> io::Result<Recipe> {
        let mut recipe = Vec::new();
        self.read_row(place, &mut |bytes| recipe.write_all(bytes))?;
        Recipe::parse(&recipe).ok_or_else(|| self.objects.damaged())
    }

    fn read_row(&mut self, Place { pack, row }: &Place, to: &mut Sink) -> io::Result<()> {
        let open = match self.open.take().filter(|(open, _)| Arc::ptr_eq(open, pack)) {
            Some((_, file)) => file,
            None => File::open(pack).map_err(with_path(pack.display()))?,
        };
        let (_, file) = self.open.insert((pack.clone(), open));
        let mut buffer = Vec::new();
        for start in (0..row.length).step_by(BUFFER_BYTES as usize) {
            buffer.resize(BUFFER_BYTES.min(row.length - start) as usize, 0);
            file.read_exact_at(&mut buffer, row.offset + start)
                .map_err(with_path(pack.display()))?;
            to(&buffer)?;
        }
        Ok(())
    }
}

/// The hash of all that `from` holds.
pub(super) fn hash_of(from: impl Read) -> io::Result<Hash> {
    Ok(blake3::Hasher::new().update_reader(from)?.finalize())
}
