//! One run that has parallel calls, an approval, a failed check and every sort of effect.
//!
//! Effects are lines in a file beside the store, so they outlive any process.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_core::{
    Answer, Context, Contract, Error, Harness, Pending, Receipt, Result, Risk, RunId, StateStore,
    Status, Value,
    approval::Need,
    async_trait, check,
    journal::{Event, Record},
    json,
    model::{Message, Reply},
    store::{Durability, Lease, Mail, Query, RunSummary, StoreError},
    testing::Scripted,
    tool::{Output, Settled},
    tool_with,
};
use harness_memory::SqliteStore;

pub const RUN: &str = "order-7";

/// Is told of each moment of the run, and may fail the store at one of the store's.
pub type Watch = Arc<dyn Fn(&str) -> Result<(), StoreError> + Send + Sync>;

#[derive(Clone)]
pub struct Shop {
    pub folder: PathBuf,
    pub watch: Watch,
    _temporary: Option<Arc<tempfile::TempDir>>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    id: u64,
}

impl Shop {
    pub fn new() -> Self {
        let temporary = Arc::new(tempfile::tempdir().unwrap());
        Self {
            _temporary: Some(temporary.clone()),
            ..Self::at(temporary.path())
        }
    }

    pub fn at(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            watch: Arc::new(|_| Ok(())),
            _temporary: None,
        }
    }

    pub fn watched(
        &self,
        watch: impl Fn(&str) -> Result<(), StoreError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            watch: Arc::new(watch),
            ..self.clone()
        }
    }

    pub fn database(&self) -> PathBuf {
        self.folder.join("state/runs.db")
    }

    pub fn store(&self) -> SqliteStore {
        SqliteStore::open(self.database()).unwrap()
    }

    pub fn write(&self, file: &str, line: &str) {
        let mut file = fs::File::options()
            .create(true)
            .append(true)
            .open(self.folder.join(file))
            .unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn lines(&self, file: &str) -> Vec<String> {
        fs::read_to_string(self.folder.join(file))
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect()
    }

    pub fn effects(&self) -> Vec<String> {
        self.lines("effects")
    }

    pub fn did(&self, tool: &str) -> bool {
        self.effects().iter().any(|effect| effect.starts_with(tool))
    }

    /// `label` is safe to repeat because its service drops a repeated key. Nothing guards the others.
    #[track_caller]
    pub fn assert_each_effect_once(&self) {
        let mut effects = self.effects();
        effects.dedup_by(|next, last| next == last && next.starts_with("label"));
        let tools: Vec<_> = effects
            .iter()
            .map(|effect| effect.split(' ').next().unwrap())
            .collect();
        assert_eq!(tools, ["charge", "label", "refund", "email"], "{effects:?}");
    }

    /// It goes by the conversation alone, so a new process picks up where the last one was.
    pub fn model(&self) -> Scripted {
        let watch = self.watch.clone();
        Scripted::from_fn(move |_, request| {
            let step = 1 + request
                .messages
                .iter()
                .filter(|message| matches!(message, Message::Assistant(_)))
                .count();
            watch(&format!("step {step}")).unwrap();
            let order = |id| json!({"id": id});
            Ok(match step {
                1 => Reply::call("look", order(7))
                    .and_call("look", order(8))
                    .and_call("charge", order(7))
                    .and_call("label", order(7)),
                2 => Reply::call("look", order(9)).and_call("refund", order(7)),
                3 => Reply::text("Done."),
                4 => Reply::call("email", order(7)),
                _ => Reply::text("Done, and the customer knows."),
            })
        })
    }

    pub fn harness(&self) -> Harness {
        self.harness_with(self.model())
    }

    pub fn harness_with(&self, model: Scripted) -> Harness {
        self.harness_on(model, self.store())
    }

    pub fn harness_on(&self, model: Scripted, store: impl StateStore) -> Harness {
        let act = |name: &'static str, risk| {
            let shop = self.clone();
            let call = move |order: Order, cx: Context| {
                (shop.watch)(&format!("before {name}")).unwrap();
                if risk != Risk::Read {
                    shop.write(
                        "effects",
                        &format!("{name} {} {}", order.id, cx.idempotency_key()),
                    );
                }
                (shop.watch)(&format!("after {name}")).unwrap();
                std::future::ready(format!("{name} {}: {}", order.id, "fine ".repeat(200)))
            };
            tool_with(name, "Acts on an order", call).risk(risk)
        };
        let outbox = self.clone();
        let inspector = self.clone();
        let find_email = move |_, _| {
            let sent = outbox.did("email");
            std::future::ready(if sent {
                Settled::Happened(Output::text("sent"))
            } else {
                Settled::DidNotHappen
            })
        };
        Harness::builder(model)
            .tool(act("look", Risk::Read))
            .tool(act("charge", Risk::Reversible))
            .tool(act("label", Risk::Reversible).repeatable())
            .tool(
                act("refund", Risk::External)
                    .preview_with(|order| format!("refund order {}", order.id)),
            )
            .tool(act("email", Risk::Reversible).settle_with(find_email))
            .verifier(
                "told",
                check(move |_: Value| std::future::ready(inspector.did("email"))),
            )
            .store(Watched {
                store: Box::new(store),
                shop: self.clone(),
            })
            .build()
            .unwrap()
    }

    /// Starts the run or resumes it, up to its next rest.
    pub async fn advance(&self, harness: &Harness) -> Result<Receipt> {
        match harness.resume(RUN).await {
            Err(Error::NotFound(_)) => {
                harness
                    .run(Contract::new("Settle order 7").done_when("told"))
                    .id(RUN)
                    .await
            }
            resumed => resumed,
        }
    }

    /// Takes the run to its end as a truthful person would, and returns what was asked.
    pub async fn finish(&self, harness: &Harness) -> Result<Vec<Pending>> {
        let mut asked = Vec::new();
        loop {
            let receipt = self.advance(harness).await?;
            let [request] = receipt.waiting_for() else {
                assert_eq!(receipt.status(), Status::Verified, "{receipt}");
                assert_eq!(receipt.answer(), Some("Done, and the customer knows."));
                return Ok(asked);
            };
            let answer = match (request.kind, &*request.subject, self.did(&request.subject)) {
                (Need::Approval, "refund", false) => Answer::Approve,
                (Need::Outcome, "charge" | "refund", true) => Answer::Happened,
                (Need::Outcome, "charge" | "refund", false) => Answer::DidNotHappen,
                _ => panic!("nobody should have been asked: {request}"),
            };
            harness.answer(RUN, request.id, answer).await?;
            asked.push(request.clone());
            assert!(asked.len() < 5, "{asked:?}");
        }
    }
}

/// The tools that a journal says were about to have an effect, once for each attempt.
pub fn intents(journal: &[Record]) -> Vec<String> {
    let replies = journal.iter().filter_map(|record| match &record.event {
        Event::Replied { reply, .. } => Some(reply),
        _ => None,
    });
    let calls: Vec<_> = replies.flat_map(|reply| reply.calls()).collect();
    let intent = |record: &Record| match record.event {
        Event::CallStarted { call, risk, .. } if risk != Risk::Read => {
            Some(calls[call.0 as usize - 1].name.to_string())
        }
        _ => None,
    };
    journal.iter().filter_map(intent).collect()
}

/// The real store, which reports its moments and writes down what it has acknowledged.
struct Watched {
    store: Box<dyn StateStore>,
    shop: Shop,
}

#[async_trait]
impl StateStore for Watched {
    async fn claim(&self, run: &RunId) -> Result<Lease, StoreError> {
        (self.shop.watch)("store claim")?;
        self.store.claim(run).await
    }

    async fn append(
        &self,
        lease: &Lease,
        records: Vec<Record>,
        durability: Durability,
    ) -> Result<(), StoreError> {
        (self.shop.watch)("store append")?;
        let last = records
            .last()
            .map(|last| format!("{} {}", last.seq, last.at));
        self.store.append(lease, records, durability).await?;
        if let (Some(last), Durability::Synced) = (last, durability) {
            self.shop.write("acknowledged", &last);
        }
        (self.shop.watch)("store appended")
    }

    async fn read(&self, run: &RunId) -> Result<Vec<Record>, StoreError> {
        (self.shop.watch)("store read")?;
        self.store.read(run).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<RunSummary>, StoreError> {
        self.store.list(query).await
    }

    async fn post(&self, run: &RunId, mail: Mail) -> Result<u64, StoreError> {
        (self.shop.watch)("store post")?;
        let position = self.store.post(run, mail).await?;
        self.shop.write("posted", &position.to_string());
        Ok(position)
    }

    async fn inbox(&self, run: &RunId, skip: u64) -> Result<Vec<Mail>, StoreError> {
        (self.shop.watch)("store inbox")?;
        self.store.inbox(run, skip).await
    }

    async fn remove(&self, lease: &Lease) -> Result<(), StoreError> {
        self.store.remove(lease).await
    }
}
