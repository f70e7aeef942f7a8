//! The database file: making it, recognising it and bringing its format up to date.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, config::DbConfig};

use super::error::{DbError, Result};

/// The schema of one kind of database file.
pub(crate) struct Schema {
    /// Four letters, in the header field that SQLite keeps for applications.
    pub(crate) application: i32,
    /// Each step leads from the format that is its index to the next. A released step never changes.
    pub(crate) migrations: &'static [&'static str],
}

pub(super) const RUNS: Schema = Schema {
    application: i32::from_be_bytes(*b"HRNS"),
    migrations: &[include_str!("format-1.sql")],
};

/// How long to wait for another process's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Makes an empty file and its folders, for their owner alone, unless it exists.
///
/// An existing file is never opened: closing it would drop this process's POSIX locks on it.
pub(crate) fn create(path: &Path) -> io::Result<()> {
    let mut folder = fs::DirBuilder::new();
    let mut file = fs::OpenOptions::new();
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    path.parent()
        .map_or(Ok(()), |parent| folder.recursive(true).create(parent))?;
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Equal for two paths to one file, and different once the file has been replaced.
#[derive(Clone, PartialEq)]
pub(crate) struct Identity {
    pub(crate) path: PathBuf,
    inode: u64,
}

impl Identity {
    /// SQLite goes on writing to a file that has been deleted, and all of it would be lost.
    pub(crate) fn require_in_place(&self) -> Result<()> {
        match fs::metadata(&self.path) {
            Ok(found) if inode_and_links(&found).0 == self.inode => Ok(()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Err(DbError::Failed(
                "the file was deleted, moved or replaced while it was open".into(),
            )),
        }
    }
}

#[cfg(unix)]
fn inode_and_links(file: &fs::Metadata) -> (u64, u64) {
    use std::os::unix::fs::MetadataExt;
    (file.ino(), file.nlink())
}

#[cfg(not(unix))]
fn inode_and_links(_: &fs::Metadata) -> (u64, u64) {
    (0, 1)
}

pub(crate) fn identify(path: &Path) -> Result<Identity> {
    let path = fs::canonicalize(path)?;
    let found = fs::metadata(&path)?;
    let (inode, links) = inode_and_links(&found);
    if !found.is_file() {
        return Err(DbError::Failed(
            "it is not a file; name one, such as `runs.db`".into(),
        ));
    }
    // SQLite takes a file of one byte for an empty one, and would write over it.
    if found.len() == 1 {
        return Err(DbError::Damaged("it is one byte long".into()));
    }
    if links > 1 {
        // SQLite would keep a separate log beside each name.
        return Err(DbError::Failed(
            "it has several hard links, which would damage it; use a symbolic link".into(),
        ));
    }
    Ok(Identity { path, inode })
}

/// The path of a file that belongs with the database.
pub(super) fn sibling_path(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(super) fn connect(path: &Path, access: OpenFlags) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(32);
    Ok(db)
}

/// Opens the connection that writes, and migrates the file. A file that cannot be understood is left unchanged.
pub(crate) fn open(path: &Path, schema: &Schema) -> Result<Connection> {
    let mut db = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // Closing a connection would checkpoint the write-ahead log, and so change a file that may turn out to be foreign.
    let has_log = fs::metadata(sibling_path(path, "-wal")).is_ok_and(|log| log.len() > 0);
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    let found = format(&*db.transaction()?, schema)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;

    db.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST;
         PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 33554432",
    )?;
    let setup = if found == 0 {
        "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL"
    } else {
        "PRAGMA journal_mode = WAL"
    };
    // When two processes switch a new file to WAL together, SQLite fails one without waiting.
    let began = Instant::now();
    while let Err(error) = db.execute_batch(setup) {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy)
            || began.elapsed() > BUSY_TIMEOUT
        {
            return Err(error.into());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    if found < schema.migrations.len() {
        migrate(&mut db, schema)?;
    }
    Ok(db)
}

fn migrate(db: &mut Connection, schema: &Schema) -> Result<()> {
    let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have done it meanwhile.
    for step in schema.migrations.iter().skip(format(&tx, schema)?) {
        tx.execute_batch(step)?;
    }
    tx.pragma_update(None, "application_id", schema.application)?;
    tx.pragma_update(None, "user_version", schema.migrations.len() as i64)?;
    Ok(tx.commit()?)
}

/// The file's format, which is 0 for an empty one.
fn format(db: &Connection, schema: &Schema) -> Result<usize> {
    let tables: i64 = db.query_row("SELECT count(*) FROM sqlite_master", [], |row| row.get(0))?;
    match db.query_row("PRAGMA application_id", [], |row| row.get::<_, i32>(0))? {
        id if id == schema.application => check_format(db, schema),
        0 if tables == 0 => Ok(0),
        _ => Err(DbError::Incompatible(
            "is another application's database. Give the store a file of its own".into(),
        )),
    }
}

/// Fails if a newer version has written the file, which it may do while this one has it open.
pub(crate) fn check_format(db: &Connection, schema: &Schema) -> Result<usize> {
    let found: i64 = db
        .prepare_cached("PRAGMA user_version")?
        .query_row([], |row| row.get(0))?;
    let newest = schema.migrations.len();
    match usize::try_from(found) {
        Ok(0) | Err(_) => Err(DbError::Damaged(format!("its format is given as {found}"))),
        Ok(known) if known <= newest => Ok(known),
        Ok(_) => Err(DbError::Incompatible(format!(
            "comes from a newer version: it has format {found}, and this version reads up to {newest}. Upgrade to open it"
        ))),
    }
}
