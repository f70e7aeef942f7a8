use std::{
    sync::{Arc, Mutex, OnceLock, mpsc},
    task::{Context, Poll, Wake, Waker},
};

use futures::{FutureExt, StreamExt};
use harness_core::{
    Contract, Harness, Live, Risk, StateStore, Status, Stop, approval::Need, check,
    store::MemoryStore, testing::Scripted, tracer,
};
use tokio::time::Instant;
use tracing::span;

use crate::support::*;

fn checked_run() -> (harness_core::Builder, Contract) {
    let model = Scripted::new([
        call("t", 7),
        harness_core::model::Reply::text("All of it is done"),
    ]);
    let builder = Harness::builder(model).tool(Log::default().tool("t", Risk::Reversible));
    (
        builder.verifier("ok", check(|(): ()| async { true })),
        Contract::new("Go").done_when("ok"),
    )
}

#[tokio::test]
async fn a_handle_streams_text_calls_and_verdicts_in_order() {
    let (builder, contract) = checked_run();
    let mut run = builder
        .build()
        .unwrap()
        .run(contract)
        .spawn()
        .await
        .unwrap();
    let events: Vec<_> = (&mut run).collect().await;
    let text: Vec<_> = events
        .iter()
        .filter_map(|e| {
            if let Live::Text(piece) = e {
                Some(&**piece)
            } else {
                None
            }
        })
        .collect();
    assert_eq!(text, ["All ", "of ", "it ", "is ", "done"]);
    let mut kinds: Vec<_> = events
        .iter()
        .map(|event| serde_json::json!(event)["event"].clone())
        .collect();
    kinds.dedup();
    assert_eq!(
        kinds,
        [
            "verdict", "spent", "call", "result", "text", "spent", "verdict", "ended"
        ]
    );
    assert_eq!(run.await.unwrap().status(), Status::Verified);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_stops_the_run_at_once_and_leaves_it_resumable() {
    let log = Log::default();
    let harness = Harness::builder(tireless("t"))
        .tool(log.slow_tool("t", Risk::Reversible, secs(50)))
        .build()
        .unwrap();
    let (start, run) = (
        Instant::now(),
        harness.run("Go").id("r").spawn().await.unwrap(),
    );
    tokio::time::sleep(secs(1)).await;
    run.cancel();
    assert_eq!(
        (run.await.unwrap().stopped(), start.elapsed().as_secs()),
        (Some(&Stop::Cancelled), 1)
    );
    assert_eq!(
        (
            harness.resume("r").await.unwrap().waiting_for()[0].kind,
            log.all()
        ),
        (Need::Outcome, vec![1])
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_goes_on_when_its_handle_is_dropped() {
    let harness = Harness::builder(Scripted::new([call("t", 1), done()]));
    let harness = harness
        .tool(Log::default().slow_tool("t", Risk::Read, secs(5)))
        .build()
        .unwrap();
    drop(harness.run("Go").id("r").spawn().await.unwrap());
    tokio::time::sleep(secs(6)).await;
    assert_eq!(harness.receipt("r").await.unwrap().answer(), Some("Done."));
}

#[tokio::test]
async fn a_tracer_sees_every_record_and_can_neither_fail_nor_stall_the_run() {
    let (seen, (builder, contract)) = (Arc::new(Mutex::new(Vec::new())), checked_run());
    let (records, (_release, blocked)) = (seen.clone(), mpsc::channel::<()>());
    let blocked = Mutex::new(blocked);
    let harness = builder
        .tracer(tracer(|_, record| {
            assert_ne!(record.seq, 1, "a tracer's bug")
        }))
        .tracer(tracer(move |_, _| {
            blocked.lock().unwrap().recv().unwrap_or_default()
        }))
        .tracer(tracer(move |_, record| {
            records.lock().unwrap().push(record.clone())
        }))
        .build()
        .unwrap();
    assert_eq!(
        harness.run(contract).id("r").await.unwrap().status(),
        Status::Verified
    );
    let journal = harness.journal("r").await.unwrap();
    assert_eq!(*seen.lock().unwrap(), journal);
}

/// Writes down each span's name behind its parent's.
#[derive(Clone, Default)]
struct Spans(Arc<Mutex<(Vec<String>, Vec<usize>)>>);

impl tracing::Subscriber for Spans {
    fn new_span(&self, span: &span::Attributes<'_>) -> span::Id {
        let (paths, entered) = &mut *self.0.lock().unwrap();
        let parent = entered.last().map_or("", |at| &paths[*at]);
        paths.push(format!("{parent}/{}", span.metadata().name()));
        span::Id::from_u64(paths.len() as u64)
    }
    fn enter(&self, span: &span::Id) {
        self.0.lock().unwrap().1.push(span.into_u64() as usize - 1);
    }
    fn exit(&self, _: &span::Id) {
        self.0.lock().unwrap().1.pop();
    }
    fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
        true
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn event(&self, _: &tracing::Event<'_>) {}
}

#[tokio::test]
async fn models_tools_and_checks_have_spans_inside_their_runs() {
    // With only one subscriber, `tracing` would let another test's thread cache that nobody listens.
    let _second = tracing::Dispatch::new(Spans::default());
    let (spans, (builder, contract)) = (Spans::default(), checked_run());
    let _listening = tracing::subscriber::set_default(spans.clone());
    builder.build().unwrap().run(contract).await.unwrap();
    let paths = spans.0.lock().unwrap().0.join(" ");
    assert_eq!(
        paths,
        "/run /run/check /run/model /run/tool /run/model /run/check"
    );
}

/// A listener on another thread may act the moment that it is woken. This one acts inside the wake-up itself.
#[tokio::test]
async fn a_run_is_free_by_the_time_that_its_stream_ends() {
    struct Listener(
        Mutex<futures::stream::BoxStream<'static, Live>>,
        MemoryStore,
        OnceLock<bool>,
    );
    impl Wake for Listener {
        fn wake(self: Arc<Self>) {
            let waker = Waker::from(self.clone());
            while let Poll::Ready(event) = self
                .0
                .lock()
                .unwrap()
                .poll_next_unpin(&mut Context::from_waker(&waker))
            {
                if event.is_none() {
                    return self
                        .2
                        .set(matches!(
                            self.1.claim(&"r".into()).now_or_never(),
                            Some(Ok(_))
                        ))
                        .unwrap();
                }
            }
        }
    }
    let ((builder, contract), store) = (checked_run(), MemoryStore::default());
    let run = builder
        .store(store.clone())
        .build()
        .unwrap()
        .run(contract)
        .id("r")
        .spawn()
        .await
        .unwrap();
    let listener = Arc::new(Listener(Mutex::new(run.boxed()), store, OnceLock::new()));
    listener.wake_by_ref();
    while listener.2.get().is_none() {
        tokio::task::yield_now().await;
    }
    assert_eq!(listener.2.get(), Some(&true));
}
