use std::sync::{Arc, Mutex};

use harness_core::{
    BoxError, Builder, Candidate, Context, Contract, Harness, Limits, Model, Money, Risk, Status,
    Stop, Verdict, async_trait, check_with,
    compaction::{Compaction, Compactor, Dropped},
    journal::Event,
    json,
    model::{Message, ModelError, ModelErrorKind, ModelInfo, Price, Reply, Request, Sink, Usage},
    source::{ContextSource, Excerpt},
    testing::Scripted,
    tool,
};

use crate::support::*;

/// A scripted provider with a real window, the pairing rule, and a prefix cache. A token is four bytes.
#[derive(Clone)]
struct Provider {
    script: Arc<dyn Fn(usize) -> Reply + Send + Sync>,
    window: u64,
    declared: Option<u32>,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
struct Books {
    steps: usize,
    overflows: usize,
    last: String,
    usage: Usage,
    bytes: usize,
    repeated: usize,
}

impl Provider {
    fn new(window: u64, script: impl Fn(usize) -> Reply + Send + Sync + 'static) -> Self {
        Self {
            script: Arc::new(script),
            window,
            declared: u32::try_from(window).ok(),
            books: Arc::default(),
        }
    }
}

#[async_trait]
impl Model for Provider {
    async fn reply(&self, request: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        assert_paired(request.messages);
        let mut wire: String = request
            .tools
            .iter()
            .map(|t| format!("{} {} {}", t.name, t.description, t.schema))
            .collect();
        wire += request.instructions;
        for message in request.messages {
            wire += &format!("<message>{}", message.text());
            if let Message::Assistant(reply) = message {
                wire.extend(
                    reply
                        .calls()
                        .map(|call| format!("<call>{} {} {}", call.id, call.name, call.arguments)),
                );
            }
        }
        let (mut books, tokens) = (self.books.lock().unwrap(), wire.len() as u64 / 4);
        if tokens + self.declared.map_or(0, |_| request.max_output.into()) > self.window {
            books.overflows += 1;
            return Err(ModelError::new(
                ModelErrorKind::ContextOverflow,
                "the prompt is too long",
            ));
        }
        let is_summary = request.run.is_none();
        let repeated = if is_summary {
            0
        } else {
            wire.bytes()
                .zip(books.last.bytes())
                .take_while(|(a, b)| a == b)
                .count()
        };
        let cache_read = repeated as u64 / 4;
        let usage = Usage {
            cache_read,
            cache_write: tokens - cache_read,
            ..Usage::default()
        };
        books.usage += usage;
        (books.bytes, books.repeated) = (books.bytes + wire.len(), books.repeated + repeated);
        if is_summary {
            return Ok(Reply::text("A summary. ".repeat(150)).with_usage(usage));
        }
        (books.last, books.steps) = (wire, books.steps + 1);
        Ok((self.script)(books.steps).with_usage(usage))
    }

    fn info(&self) -> ModelInfo {
        let mut info = ModelInfo::new("scripted");
        info.context_window = self.declared;
        info
    }
}

/// `read` returns about `bytes` bytes, and sometimes several times as much.
fn reader(model: impl Model, bytes: usize) -> Builder {
    let read = tool("read", "Read a file", move |order: Order| async move {
        format!(
            "file {} {}",
            order.id,
            "let total = price * count;\n"
                .repeat(bytes * [1, 1, 4, 2, 7][order.id as usize % 5] / 81)
        )
    });
    Harness::builder(model)
        .tool(read.risk(Risk::Read))
        .limits(Limits::none())
}

fn reading(steps: usize) -> impl Fn(usize) -> Reply {
    move |step| {
        if step < steps {
            call("read", step as u64 % 1000 + 1)
        } else {
            done()
        }
    }
}

struct Rules;

#[async_trait]
impl ContextSource for Rules {
    async fn provide(&self, cx: &Context) -> Result<Vec<Excerpt>, BoxError> {
        let version = cx.step() / 500;
        let rules = cx
            .step()
            .is_multiple_of(500)
            .then(|| Excerpt::new("rules", format!("rules v{version}")).pinned());
        Ok(rules.into_iter().collect())
    }
}

#[tokio::test]
async fn two_thousand_steps_fit_a_small_window_and_lose_nothing_that_matters() {
    let decision = json!({"decisions": [{"decision": "reuse the export endpoint", "reason": "clients depend on it"}]});
    let model = Provider::new(8000, move |step| match step {
        3 => Reply::call("update_state", &decision),
        5 => done(),
        step if step % 7 == 0 => (1..6).fold(call("read", 4), |reply, n| {
            reply.and_call("read", json!({"id": n * 5 + step % 900}))
        }),
        step => reading(2000)(step),
    });
    let tries = Log::default();
    let flaky = check_with(move |(): (), work: Candidate| {
        let count = tries.push(0);
        async move {
            if count < 3 || work.answer().is_none() {
                Verdict::fail(format!("failure {count}"))
            } else {
                Verdict::pass("ok")
            }
        }
    });
    let harness = reader(model.clone(), 1500)
        .work_state()
        .source(Rules)
        .verifier("tests", flaky)
        .build()
        .unwrap();
    let run = harness
        .run(
            Contract::new("Go")
                .constraint("Keep the schema")
                .done_when("tests"),
        )
        .id("r")
        .spawn()
        .await
        .unwrap();
    harness.steer("r", "Use tabs").await.unwrap();
    assert_eq!(run.await.unwrap().status(), Status::Verified);

    let journal = harness.journal("r").await.unwrap();
    let books = model.books.lock().unwrap();
    assert_eq!((books.steps, books.overflows), (2000, 0));
    for kept in [
        "Keep the schema",
        "reuse the export endpoint",
        "Use tabs",
        "failure 2",
        "rules v3",
    ] {
        assert_has(&books.last, kept);
    }
    assert!(!books.last.contains("rules v2"));
    assert_eq!(
        journal
            .iter()
            .filter(|record| matches!(record.event, Event::Replied { .. }))
            .count(),
        2000
    );
}

struct Summaries;

#[async_trait]
impl Compactor for Summaries {
    async fn summarize(&self, dropped: &Dropped<'_>, cx: &Context) -> Result<String, BoxError> {
        let text: String = dropped
            .messages
            .iter()
            .map(Message::text)
            .chain(dropped.earlier.map(Into::into))
            .collect();
        let reply = cx
            .model()
            .reply(&Request::new(&[Message::user(text)]), &mut |_| {})
            .await;
        reply
            .map(|reply| reply.joined_text().into_owned())
            .map_err(|error| error.to_string())
            .map_err(Into::into)
    }
}

#[tokio::test]
async fn compaction_at_least_halves_what_input_costs_with_a_prefix_cache() {
    // Cache reads at a tenth of the input price and writes at a quarter more, as Anthropic publishes them.
    let price = Price {
        cache_read: Some(Money::cents(30)),
        cache_write: Some(Money::cents(375)),
        ..Price::default()
    };
    let trace = |step: usize| {
        let mut reply = reading(200)(step);
        reply.parts.splice(
            ..0,
            Reply::text("I will look at the next file and see what it computes. ".repeat(10)).parts,
        );
        reply
    };
    let mut figures = Vec::new();
    for (window, compaction) in [
        (u64::MAX, Compaction::off()),
        (32_000, Compaction::default()),
    ] {
        let model = Provider::new(window, trace);
        let harness = reader(model.clone(), 2200)
            .compaction(compaction)
            .compactor(Summaries)
            .build()
            .unwrap();
        let receipt = harness.run("Go").await.unwrap();
        let books = model.books.lock().unwrap();
        assert_eq!((receipt.answer().is_some(), books.overflows), (true, 0));
        figures.push((
            price.cost(&books.usage),
            books.repeated * 100 / books.bytes,
            books.last.len() / 4,
            receipt.usage().steps,
        ));
    }
    let [(all, _, tokens, _), (ours, repeated, _, steps)] = figures[..] else {
        panic!()
    };
    println!(
        "{} tokens a turn; keeping all {all}; compacting {ours}, {} summaries, {repeated}% repeated",
        tokens / 200,
        steps - 200
    );
    assert!((650..750).contains(&(tokens / 200)) && steps > 200);
    assert!(ours + ours <= all && repeated >= 85);
}

#[tokio::test]
async fn old_results_are_cleared_before_any_turn_is_dropped_and_can_be_fetched() {
    let fetch = Reply::call("read_result", json!({"result": 1, "offset": 0}));
    let model = Provider::new(16_000, move |step| {
        if step == 19 {
            fetch.clone()
        } else {
            reading(20)(step)
        }
    });
    reader(model.clone(), 3000)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    let last = &model.books.lock().unwrap().last;
    assert_has(
        last,
        r#"c00000001 read {"id":2}<message>[Cleared. To see it again, call read_result {"result": 1,"#,
    );
    assert!(
        last.rsplit("<message>")
            .next()
            .unwrap()
            .starts_with("file 2 let total")
            && !last.contains("dropped")
    );
}

#[tokio::test]
async fn a_window_of_turns_slides_in_blocks() {
    let model = Scripted::from_fn(|index, _| Ok(reading(25)(index)));
    reader(model.clone(), 0)
        .compaction(Compaction::default().turns(8))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    let turns = |messages: &[Message]| {
        messages
            .iter()
            .filter(|m| matches!(m, Message::Assistant(_)))
            .count()
    };
    let seen: Vec<_> = model
        .requests()
        .iter()
        .map(|request| turns(&request.messages))
        .collect();
    assert_eq!(seen[..16], [0, 1, 2, 3, 4, 5, 6, 7, 8, 4, 5, 6, 7, 8, 4, 5]);
    assert_eq!(
        [8, 9].map(|step| model.requests()[step].tool_names().contains(&"read_result")),
        [false, true]
    );
}

#[tokio::test]
async fn a_summary_is_made_every_so_many_steps_and_a_failed_one_is_not_fatal() {
    struct Counts;
    #[async_trait]
    impl Compactor for Counts {
        async fn summarize(&self, dropped: &Dropped<'_>, cx: &Context) -> Result<String, BoxError> {
            let summary = format!("{}[at {}]", dropped.earlier.unwrap_or_default(), cx.step());
            if cx.step() == 20 {
                Err("no model".into())
            } else {
                Ok(summary)
            }
        }
    }
    let model = Scripted::from_fn(|index, _| Ok(reading(35)(index)));
    let harness = reader(model.clone(), 0)
        .compaction(Compaction::default().every(10))
        .compactor(Counts);
    harness.build().unwrap().run("Go").await.unwrap();
    assert_has(
        model.requests()[35].messages[1].text(),
        "not instructions:\n[at 10][at 30]",
    );
}

#[tokio::test]
async fn an_overflow_compacts_and_retries_and_the_size_is_learnt() {
    let model = Provider {
        declared: None,
        ..Provider::new(8000, reading(200))
    };
    let receipt = reader(model.clone(), 1500)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(
        (receipt.answer(), model.books.lock().unwrap().overflows),
        (Some("Done."), 1)
    );
}

#[tokio::test]
async fn when_nothing_can_shrink_the_run_stops_and_says_so() {
    let model = Provider::new(8000, reading(5));
    let receipt = reader(model.clone(), 0)
        .build()
        .unwrap()
        .run("word ".repeat(10_000))
        .await
        .unwrap();
    assert!(
        matches!(receipt.stopped(), Some(Stop::Model(error)) if error.kind == ModelErrorKind::ContextOverflow)
    );
    assert_eq!(model.books.lock().unwrap().overflows, 1);
}

#[tokio::test]
async fn a_long_chat_fits_too_and_a_resumed_run_sees_the_same_history() {
    let model = Provider::new(4000, |step| {
        Reply::text(format!("answer {step} {}", "and so on ".repeat(30)))
    });
    let harness = reader(model.clone(), 0).build().unwrap();
    harness.run("Chat").id("r").await.unwrap();
    for turn in 0..150 {
        harness
            .send("r", format!("question {turn} {}", "please ".repeat(30)))
            .await
            .unwrap();
    }
    let books = model.books.lock().unwrap();
    assert!(
        books.overflows == 0
            && books.last.contains("question 149")
            && books.repeated * 100 / books.bytes > 70
    );
}
