//! What the disk is told, and what happens when it has no room.

use std::{
    fs,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use harness_core::{
    Error, RunId, StateStore,
    journal::{Event, Record},
    store::{Durability, StoreError},
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    child::{self, Process},
    shop::Shop,
};

/// Takes all room away before each append in turn. The same process goes on once there is room again.
async fn run_out_of_room(base: Shop, set_full: fn(&Shop, bool), cause: &str) {
    for full_at in 0.. {
        let shop = Shop::at(&base.folder.join(full_at.to_string()));
        // The files that stand for the world get their blocks while there are some.
        fs::create_dir(&shop.folder).unwrap();
        ["effects", "acknowledged"]
            .into_iter()
            .for_each(|file| shop.write(file, "-"));
        let appends = AtomicUsize::new(0);
        let effects_then = Arc::new(OnceLock::new());
        let world = shop.clone();
        let noted = effects_then.clone();
        let filling = shop.watched(move |moment| {
            if moment == "store append" && appends.fetch_add(1, SeqCst) == full_at {
                noted.set(world.effects()).unwrap();
                set_full(&world, true);
            }
            Ok(())
        });
        let harness = filling.harness();
        let outcome = filling.finish(&harness).await;
        let Some(effects_then) = effects_then.get() else {
            return child::say(full_at);
        };
        let error = outcome.unwrap_err();
        assert!(
            matches!(error, Error::Store(StoreError::Failed(_))),
            "{error}"
        );
        assert!(
            error.to_string().contains("runs.db") && error.to_string().contains(cause),
            "{error}"
        );
        assert!(shop.finish(&harness).await.is_err());
        assert_eq!(shop.effects(), *effects_then);

        set_full(&shop, false);
        shop.finish(&harness).await.unwrap();
        fs::write(shop.folder.join("effects"), shop.effects()[1..].join("\n")).unwrap();
        shop.assert_each_effect_once();
        shop.store().check().await.unwrap();
        fs::remove_dir_all(&shop.folder).unwrap();
    }
}

const IGNORING_XFSZ: &[&str] = &["sh", "-c", "trap '' XFSZ; exec \"$@\" 2>&1", "sh"];

fn limit_file_size(shop: &Shop, full: bool) {
    let maximum = getrlimit(Resource::Fsize).maximum;
    let log = fs::metadata(shop.folder.join("state/runs.db-wal"))
        .unwrap()
        .len();
    setrlimit(
        Resource::Fsize,
        Rlimit {
            current: if full { Some(log) } else { maximum },
            maximum,
        },
    )
    .unwrap();
}

#[tokio::test]
async fn a_file_that_cannot_grow_stops_the_run_before_its_next_effect() {
    match child::orders() {
        Some((shop, _)) => run_out_of_room(shop, limit_file_size, "disk I/O error").await,
        None => assert!(
            Process::under(IGNORING_XFSZ, &Shop::new(), "")
                .report()
                .parse::<u32>()
                .unwrap()
                > 15
        ),
    }
}

#[tokio::test]
#[ignore = "needs unshare and user namespaces, to mount a small disk"]
async fn a_full_disk_stops_the_run_before_its_next_effect() {
    let set_full = |shop: &Shop, full| match shop.folder.join("ballast") {
        ballast if full => assert!(fs::write(ballast, vec![1; 4 << 20]).is_err()),
        ballast => fs::remove_file(ballast).unwrap(),
    };
    let mount = "mount -t tmpfs -o size=4m small \"$CHILD_FOLDER\" && exec \"$@\"";
    let wrapper = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        mount,
        "sh",
    ];
    match child::orders() {
        Some((shop, _)) => run_out_of_room(shop, set_full, "disk is full").await,
        None => assert!(
            Process::under(&wrapper, &Shop::new(), "")
                .report()
                .parse::<u32>()
                .unwrap()
                > 15
        ),
    }
}

fn note(seq: u64) -> Vec<Record> {
    vec![Record {
        seq,
        at: 0,
        event: Event::Delivered,
    }]
}

#[tokio::test]
async fn after_queued_records_are_lost_their_lease_takes_no_more_and_others_can_claim() {
    let run = RunId::from("a");
    let Some((shop, _)) = child::orders() else {
        let shop = Shop::new();
        let _owner = Process::under(IGNORING_XFSZ, &shop, "").paused();
        // The release could not be written at first, and is tried again.
        for _ in 0..200 {
            if shop.store().claim(&run).await.is_ok() {
                return assert_eq!(shop.store().read(&run).await.unwrap(), note(0));
            }
        }
        panic!("the run was never released");
    };
    let store = shop.store();
    let lease = store.claim(&run).await.unwrap();
    store
        .append(&lease, note(0), Durability::Synced)
        .await
        .unwrap();
    limit_file_size(&shop, true);
    store
        .append(&lease, note(1), Durability::Queued)
        .await
        .unwrap();
    assert_eq!(store.read(&run).await.unwrap(), note(0));
    limit_file_size(&shop, false);
    for records in [note(1), note(2), Vec::new()] {
        assert!(matches!(
            store.append(&lease, records, Durability::Queued).await,
            Err(StoreError::Failed(_))
        ));
    }
    limit_file_size(&shop, true);
    drop(lease);
    assert!(store.claim(&"b".into()).await.is_err());
    limit_file_size(&shop, false);
    child::pause();
}

/// A kill leaves the page cache whole, so only the system calls can show that power could be cut too.
#[tokio::test]
#[ignore = "needs strace"]
async fn the_log_is_synced_before_every_effect_and_for_an_empty_append() {
    if let Some((shop, _)) = child::orders() {
        shop.finish(&shop.harness()).await.unwrap();
        let store = shop.store();
        let run = RunId::from("a");
        let lease = store.claim(&run).await.unwrap();
        store
            .append(&lease, note(0), Durability::Queued)
            .await
            .unwrap();
        store.read(&run).await.unwrap();
        shop.write("queued", "read");
        store
            .append(&lease, Vec::new(), Durability::Synced)
            .await
            .unwrap();
        shop.write("effects", "after an empty append");
        return child::say("done");
    }
    let shop = Shop::new();
    let trace = shop.folder.join("trace");
    let strace = [
        "strace",
        "-fyqq",
        "-e",
        "trace=write,pwrite64,fsync,fdatasync",
        "-o",
        trace.to_str().unwrap(),
    ];
    Process::under(&strace, &shop, "").report();
    let mut unsynced = false;
    let mut seen = Vec::new();
    for call in shop.lines("trace") {
        if call.contains("runs.db-wal>") {
            unsynced = !call.contains("sync(");
        }
        seen.extend(
            ["/effects>", "/queued>"]
                .into_iter()
                .filter(|file| call.contains(file))
                .map(|_| unsynced),
        );
    }
    assert_eq!(
        seen,
        [false, false, false, false, true, false],
        "only the queued record goes without a sync"
    );
}
