//! One process goes through many runs that end in every way, and must hold no more afterwards than before.
//! It is a binary of its own, since it counts what the whole process holds. The model is scripted.
#![cfg(target_os = "linux")]

use std::{
    collections::BTreeMap,
    fs,
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use harness_core::{
    Builder, Harness, Limits, Model, Risk, async_trait, json,
    model::{Message, ModelError, Reply, Request, Sink},
    store::MemoryStore,
    tool, tracer,
};
use harness_memory::SqliteStore;
use harness_models::Client;
use harness_tools::{Folder, Shell};
use tokio::{net::TcpListener, runtime::Handle, task::JoinSet, time};

const RUNS: usize = 100_000;
const AT_ONCE: usize = 200;
const MOMENT: Duration = Duration::from_millis(5);

/// Calls the tool that the objective names, and then finishes.
struct Obedient;

#[async_trait]
impl Model for Obedient {
    async fn reply(&self, request: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        let messages = request.messages.iter();
        if messages
            .clone()
            .any(|it| matches!(it, Message::Assistant(_)))
        {
            return Ok("Done.".into());
        }
        // The harness's own messages have several words.
        let mut texts = messages.map(Message::text);
        let task = texts.find(|text| !text.contains(' ')).unwrap();
        Ok(match &*task {
            "think" => pending().await,
            "run_command" => Reply::call("run_command", json!({"command": "sleep 600 & wait"})),
            tool => Reply::call(tool, "{}"),
        })
    }
}

fn builder(model: impl Model) -> Builder {
    Harness::builder(model)
        .store(MemoryStore::keeping(100, 1 << 20))
        .tool(tool("quick", "Returns", |(): ()| async { "x".repeat(1000) }).risk(Risk::Reversible))
        .tool(tool("hang", "Never returns", |(): ()| pending::<()>()).risk(Risk::Read))
        .tool(
            tool("slow", "Times out", |(): ()| pending::<()>())
                .risk(Risk::Read)
                .timeout(MOMENT),
        )
}

/// Reads requests and never answers. It holds a connection for as long as the client does.
async fn silent_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            tokio::spawn(async move { tokio::io::copy(&mut socket, &mut tokio::io::sink()).await });
        }
    });
    url
}

/// Starts work that would never end, and ends it in one of three ways.
async fn interrupt(harness: &Harness, task: &str, way: usize, after: Duration) -> String {
    let receipt = match way % 3 {
        0 => {
            return time::timeout(after, harness.run(task))
                .await
                .expect_err("it cannot end")
                .to_string();
        }
        1 => {
            harness
                .run(task)
                .limits(Limits::default().time(after))
                .await
        }
        _ => {
            let run = harness.run(task).spawn().await.unwrap();
            time::sleep(after).await;
            run.cancel();
            run.await
        }
    };
    format!("{:?}", receipt.unwrap().stopped().expect("it was stopped"))
}

/// Tasks, open files and child processes.
fn held() -> [usize; 3] {
    let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    let children = threads
        .flat_map(|thread| fs::read_to_string(thread.path().join("children")))
        .collect::<String>();
    let files = fs::read_dir("/proc/self/fd").unwrap().count();
    [
        Handle::current().metrics().num_alive_tasks(),
        files,
        children.split_whitespace().count(),
    ]
}

fn resident_kib() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status
        .lines()
        .find_map(|line| {
            line.strip_prefix("RssAnon:")?
                .trim_end_matches("kB")
                .trim()
                .parse()
                .ok()
        })
        .unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a few minutes"]
async fn memory_tasks_files_and_children_return_to_their_baseline() {
    let (state, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let plain = builder(Obedient).build().unwrap();
    let store = SqliteStore::open(state.path().join("runs.db")).unwrap();
    let durable = builder(Obedient)
        .store(store)
        .tracer(tracer(|_, _| {}))
        .build()
        .unwrap();
    let remote = builder(
        Client::new("vllm:silent")
            .unwrap()
            .base_url(silent_server().await),
    )
    .build()
    .unwrap();
    let commands = builder(Obedient)
        .workspace(Folder::open(project.path()).unwrap())
        .tool(Shell::default().tool());
    let harnesses = Arc::new([plain, durable, remote, commands.build().unwrap()]);
    let endings = Arc::new(Mutex::new(BTreeMap::<String, usize>::new()));

    let soak = async |runs: usize| {
        let mut workers = JoinSet::new();
        for worker in 0..AT_ONCE {
            let (harnesses, endings) = (harnesses.clone(), endings.clone());
            workers.spawn(async move {
                let [plain, durable, remote, commands] = &*harnesses;
                for run in 0..runs / AT_ONCE {
                    let harness = if worker % 10 == 1 { durable } else { plain };
                    let ending = match (worker, run % 50) {
                        (0, _) => {
                            interrupt(commands, "run_command", run, MOMENT * (1 + run as u32 % 40))
                                .await
                        }
                        (_, 0) => interrupt(remote, "think", worker, MOMENT * 4).await,
                        (_, 1) => harness.run("slow").await.unwrap().status().to_string(),
                        (_, 2..15) => interrupt(harness, "hang", run, MOMENT).await,
                        (_, 15..28) => interrupt(harness, "think", run, MOMENT).await,
                        _ => harness.run("quick").await.unwrap().status().to_string(),
                    };
                    *endings.lock().unwrap().entry(ending).or_default() += 1;
                }
            });
        }
        workers.join_all().await;
        // Cleaning up after a dropped future goes on in the background.
        time::sleep(Duration::from_secs(3)).await;
        (held(), resident_kib())
    };

    // Caches, pools and the allocator's own reserve fill up first.
    let (before, memory_before) = soak(RUNS / 5).await;
    let (after, memory_after) = soak(RUNS).await;
    let endings = endings.lock().unwrap();
    println!(
        "tasks, files and children: {before:?}, then {after:?}; {memory_before} KiB, then {memory_after}"
    );
    println!("{endings:#?}");
    assert_eq!(
        (endings.len(), endings.values().sum::<usize>()),
        (4, RUNS + RUNS / 5)
    );
    assert!(after[0] == 1 && after[1] <= before[1] && after[2] == 0);
    // A leak of 80 bytes a run would be more than this.
    assert!(memory_after < memory_before + 7800);
}
