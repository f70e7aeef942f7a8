//! Apply and undo, cut off at any read or write, among a person's edits.

use std::{
    collections::BTreeMap,
    io::Write,
    path::Path,
    sync::{Arc, Mutex},
};

use harness_core::{ToolError, Value, async_trait};
use harness_tools::changeset::{ChangeSet, Item, Mode, Resource};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use tokio::sync::Notify;

const ITEMS: usize = 7;

#[derive(Default)]
struct Table {
    rows: BTreeMap<String, String>,
    writes: usize,
    /// How many more moments pass before the work hangs.
    fuse: Option<usize>,
}

#[derive(Clone, Default)]
struct Rows(Arc<Mutex<Table>>, Arc<Notify>);

impl Rows {
    async fn moment(&self) {
        let is_due = self
            .0
            .lock()
            .unwrap()
            .fuse
            .as_mut()
            .is_some_and(|fuse| std::mem::replace(fuse, fuse.saturating_sub(1)) == 0);
        if is_due {
            self.1.notify_one();
            std::future::pending().await
        }
    }

    /// Drops `work` at its nth moment, and leaves half a line in the record, as a crash may.
    async fn crash<T>(&self, moment: usize, plan: &Path, work: impl Future<Output = T>) {
        self.0.lock().unwrap().fuse = Some(moment);
        tokio::select! {
            _ = work => {}
            () = self.1.notified() => {
                let mut record = std::fs::File::options().append(true).open(plan.with_extension("undo")).unwrap();
                record.write_all(br#"{"intent":{"id":"#).unwrap();
            }
        }
        self.0.lock().unwrap().fuse = None;
    }

    async fn planned(plan: &Path) -> (Self, ChangeSet) {
        let rows = Self::default();
        rows.0.lock().unwrap().rows = all("old");
        let set = ChangeSet::new(rows.clone()).batch(3);
        set.plan(
            plan,
            set.audit(|_| true)
                .await
                .unwrap()
                .iter()
                .map(|item| (item, "new")),
        )
        .unwrap();
        (rows, set)
    }
}

fn all(text: &str) -> BTreeMap<String, String> {
    (0..ITEMS).map(|id| (id.to_string(), text.into())).collect()
}

#[async_trait]
impl Resource for Rows {
    fn name(&self) -> String {
        "rows".into()
    }

    async fn list(&self) -> Result<Vec<Item>, ToolError> {
        Ok(self
            .0
            .lock()
            .unwrap()
            .rows
            .iter()
            .map(|(id, text)| Item::new(id, text.as_str()))
            .collect())
    }

    async fn read(&self, id: &str) -> Result<Option<Item>, ToolError> {
        self.moment().await;
        Ok(self
            .0
            .lock()
            .unwrap()
            .rows
            .get(id)
            .map(|text| Item::new(id, text.as_str())))
    }

    async fn write(&self, seen: &Item, content: &Value) -> Result<Option<Item>, ToolError> {
        self.moment().await;
        {
            let mut table = self.0.lock().unwrap();
            table
                .rows
                .insert(seen.id.clone(), content.as_str().unwrap().into());
            table.writes += 1;
        }
        self.moment().await;
        Ok(Some(Item::new(&seen.id, content.clone())))
    }
}

#[tokio::test]
async fn after_a_crash_at_any_moment_each_item_is_written_exactly_once() {
    for moment in 0..ITEMS * 3 {
        let dir = tempfile::tempdir().unwrap();
        let plan = dir.path().join("plan");
        let (rows, set) = Rows::planned(&plan).await;
        rows.crash(moment, &plan, set.apply(&plan, Mode::Commit))
            .await;
        assert!(set.apply(&plan, Mode::Commit).await.unwrap().is_complete());
        assert_eq!(rows.0.lock().unwrap().rows, all("new"));
        rows.crash(moment, &plan, set.undo(&plan)).await;
        assert!(set.undo(&plan).await.unwrap().is_complete());
        let table = rows.0.lock().unwrap();
        assert_eq!(
            (&table.rows, table.writes),
            (&all("old"), ITEMS * 2),
            "moment {moment}"
        );
    }
}

#[tokio::test]
async fn a_plan_has_one_writer_at_a_time() {
    let dir = tempfile::tempdir().unwrap();
    let plan = dir.path().join("plan");
    let (rows, set) = Rows::planned(&plan).await;
    rows.0.lock().unwrap().fuse = Some(0);
    let second = async {
        rows.1.notified().await;
        set.apply(&plan, Mode::Commit).await
    };
    tokio::select! {
        _ = set.apply(&plan, Mode::Commit) => unreachable!(),
        second = second => assert!(second.unwrap_err().to_string().contains("applied or undone elsewhere")),
    }
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_persons_edits_survive_and_undo_restores_the_rest(steps in prop::collection::vec((0..3, 0..ITEMS * 4), 1..8)) {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
            let dir = tempfile::tempdir().unwrap();
            let plan = dir.path().join("plan");
            let ((rows, set), mut expected) = (Rows::planned(&plan).await, all("old"));
            for (step, (kind, n)) in steps.into_iter().enumerate() {
                match kind {
                    0 => rows.crash(n, &plan, set.apply(&plan, Mode::Commit)).await,
                    1 => rows.crash(n, &plan, set.undo(&plan)).await,
                    _ => {
                        let (id, text) = ((n % ITEMS).to_string(), format!("person {step}"));
                        rows.0.lock().unwrap().rows.insert(id.clone(), text.clone());
                        expected.insert(id, text);
                    }
                }
            }
            if plan.with_extension("undo").exists() {
                set.undo(&plan).await.unwrap();
            }
            assert_eq!(rows.0.lock().unwrap().rows, expected);
        });
    }
}
