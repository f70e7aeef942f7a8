use futures::StreamExt;
use harness_core::{
    Contract, Harness, Live, MASK, Risk, StateStore, ToolError, Verdict, async_trait, check,
    model::{Delta, Model, ModelError, ModelErrorKind, Reply, Request, Sink},
    store::MemoryStore,
    testing::{self, Kit, Scripted},
    tool,
};

use crate::support::*;

pub const SECRET: &str = "hunter2 \"пароль\"";

/// `text` with the tags cut from its placeholders.
pub fn untagged(text: impl AsRef<str>) -> String {
    regex::Regex::new(r"\]\[[0-9a-f]{6}\]")
        .unwrap()
        .replace_all(text.as_ref(), "]")
        .into()
}

fn says(text: String) -> impl harness_core::Tool {
    tool("t", "", move |(): ()| std::future::ready(text.clone())).risk(Risk::Read)
}

#[tokio::test]
async fn a_declared_secret_is_masked_wherever_text_enters() {
    let leaky = tool("leak", SECRET, |order: Order| async move {
        match order.id {
            1 => Ok(serde_json::json!({ "token": SECRET })),
            2 => Err(ToolError::not_done(SECRET)),
            _ => panic!("{SECRET}"),
        }
    });
    let model = Scripted::from_fn(|index, _| match index {
        0..3 => Ok(call("leak", index as u64 + 1)),
        3 => Ok(done()),
        _ => Err(ModelError::new(ModelErrorKind::Authentication, SECRET)),
    });
    let store = MemoryStore::default();
    let harness = Harness::builder(model.clone())
        .tool(leaky.risk(Risk::Read))
        .secret(SECRET)
        .store(store.clone());
    let harness = harness.verifier(
        "k",
        check(|_: String| async { Verdict::fail(SECRET).risk(SECRET) }),
    );
    let harness = harness.instructions(SECRET).build().unwrap();
    let contract = Contract::new(SECRET)
        .input(SECRET)
        .constraint(SECRET)
        .deliverable(SECRET)
        .done_when(("k", SECRET));
    harness
        .run(contract)
        .id("r")
        .instructions(SECRET)
        .caller([SECRET])
        .await
        .unwrap();
    let receipt = harness.send("r", SECRET).await.unwrap();

    let everything = format!(
        "{:?} {:?} {receipt:?}",
        model.requests(),
        store.read(&"r".into()).await.unwrap()
    );
    assert!(!everything.contains("hunter2") && !everything.contains("пароль"));
    assert_eq!(
        untagged(told(&model, 1)),
        format!(r#"{{"token":"{MASK}"}}"#)
    );
}

#[tokio::test]
async fn a_cut_never_leaves_half_of_a_secret() {
    for padding in 140..170 {
        let text = format!("{}{SECRET}{}", ".".repeat(padding), ".".repeat(2000));
        let kit = Kit::new(
            testing::builder()
                .tool(says(text))
                .secret(SECRET)
                .result_bytes(512),
        )
        .await;
        assert!(!kit.call("t", "{}").await.text.contains(".hu"));
    }
}

#[tokio::test]
async fn well_known_shapes_of_key_are_masked_and_lookalikes_are_not() {
    let body = "aB3".repeat(14);
    let pem = format!(
        "-----BEGIN RSA {0} KEY-----\n{body}\n{body}\n-----END RSA {0} KEY-----",
        "PRIVATE"
    );
    for key in [
        format!("sk-ant-{body}"),
        format!("ghp_{body}"),
        format!("AKIA{}", "A7".repeat(8)),
        pem,
    ] {
        let masked = vec![MASK; key.lines().count()].join("\n");
        assert_eq!(
            untagged(testing::call(says(format!("key={key};")), "{}").await.text),
            format!("key={masked};")
        );
    }
    // The shortest shape, at every offset and with no other key character beside it.
    for padding in (0..25).map(|width| " ".repeat(width)) {
        let text = format!("{padding}AKIA{}", "A7".repeat(8));
        assert_eq!(
            untagged(testing::call(says(text), "{}").await.text),
            format!("{padding}{MASK}")
        );
    }
    let harmless = format!("task-{body} sk-learn 3f786850e387550fdab836ed7e6dc881de23001b");
    assert_eq!(
        testing::call(says(harmless.clone()), "{}").await.text,
        harmless
    );
}

/// Streams its text a character at a time.
struct Dripping(String);

#[async_trait]
impl Model for Dripping {
    async fn reply(&self, _: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        self.0
            .chars()
            .for_each(|c| sink(Delta::Text(&c.to_string())));
        Ok(Reply::text(&self.0))
    }
}

#[tokio::test]
async fn a_secret_that_the_model_says_is_masked_in_the_stream_and_in_every_view() {
    let text = format!("hunter is {SECRET}, or ghp_{}. hunter2", "x".repeat(36));
    let harness = Harness::builder(Dripping(text))
        .secret(SECRET)
        .build()
        .unwrap();
    let mut run = harness.run("Go").id("r").spawn().await.unwrap();
    let pieces = (&mut run).filter_map(|event| {
        std::future::ready(if let Live::Text(piece) = event {
            Some(piece)
        } else {
            None
        })
    });
    let masked = format!("hunter is {MASK}, or {MASK}. hunter2");
    assert_eq!(untagged(pieces.collect::<String>().await), masked);
    assert_eq!(run.await.unwrap().answer().map(untagged), Some(masked));
    assert!(!format!("{:?}", harness.journal("r").await.unwrap()).contains("пароль"));
}

#[tokio::test]
async fn a_key_is_masked_in_the_stream_as_it_is_in_the_whole_text() {
    let line = "aB/cD+eF".repeat(8);
    for (text, masked) in [
        (
            format!("\x1b[1;31mghp_{} ok", "x".repeat(36)),
            format!("\x1b[1;31m{MASK} ok"),
        ),
        (
            format!("It ends:\n{line}\n{line}\naB/c+Q==\nAll done."),
            format!("It ends:\n{MASK}\n{MASK}\n{MASK}\nAll done."),
        ),
    ] {
        let run = Harness::builder(Dripping(text))
            .build()
            .unwrap()
            .run("Go")
            .spawn()
            .await
            .unwrap();
        let pieces = run.map(|event| {
            if let Live::Text(piece) = event {
                piece
            } else {
                String::new()
            }
        });
        assert_eq!(untagged(pieces.collect::<String>().await), masked);
    }
}

#[test]
fn a_secret_too_short_to_mask_is_an_error() {
    assert_has(
        testing::builder()
            .secret(SECRET)
            .secret("")
            .build()
            .unwrap_err(),
        "secret number 2 is empty",
    );
}

#[tokio::test]
async fn a_well_known_key_is_masked_straight_after_an_escape() {
    for escape in [
        r"\n",
        r"\t",
        r"\u003d",
        "%3D",
        "\x1b[1m",
        "\x1b[0;31m",
        "\x1b[m\x1b[K",
    ] {
        let text = format!("token{escape}ghp_{}", "aB3".repeat(12));
        assert_eq!(
            untagged(testing::call(says(text), "{}").await.text),
            format!("token{escape}{MASK}")
        );
    }
}

#[tokio::test]
async fn a_request_that_a_tool_puts_together_is_masked_and_so_are_keys_in_json() {
    let (kit, model) = (
        Kit::new(testing::builder().secret(SECRET)).await,
        Scripted::new(["Seen"]),
    );
    let messages = [harness_core::model::Message::user(SECRET)];
    let mut request = Request::new(&messages);
    request.instructions = SECRET;
    kit.context()
        .meter(model.clone())
        .reply(&request, &mut |_| {})
        .await
        .unwrap();
    assert_eq!(
        [&*model.requests()[0].instructions, &*told(&model, 0)].map(untagged),
        [MASK; 2]
    );

    kit.context()
        .set_note("by key", serde_json::json!({ SECRET: 1 }));
    assert_eq!(
        kit.context().note("by key"),
        Some(serde_json::json!({ kit.context().mask(SECRET): 1 }))
    );
}

#[tokio::test]
async fn a_slice_of_a_private_key_is_masked_without_its_first_line() {
    let (line, end) = (
        "aB3/xY9+".repeat(8),
        format!("-----END {} KEY-----", "PRIVATE"),
    );
    let kit = async |text: &str| {
        untagged(
            testing::call(says(text.replace('@', &line)), "{}")
                .await
                .text,
        )
    };
    for slice in [
        "@\n@\n",
        "ok:\n@",
        "@aB3/xY\r\n",
        "3:@\n4-@\nkeys/id.txt:5:    @\nid.txt:@\n     7\t@\n",
        " @\n-@\n+@\n# @\n",
        r#"{"text":"@\n@\r\n"}"#,
        &format!("@\nZm9vYg==\n{end}\n"),
        &format!("$ tail -2 id\nZm9vYg==\n{end}"),
        "@\nZm9vYg==\n",
    ] {
        assert_eq!(
            kit(slice).await,
            slice
                .replace("@aB3/xY", MASK)
                .replace('@', MASK)
                .replace("Zm9vYg==", MASK)
        );
    }
    for harmless in [
        "@",
        "{\"cursor\": \"@\"}\nintegrity sha384-@\nid: @\n@@\n",
        "-----BEGIN CERTIFICATE-----\n@\n@\n",
        "@\nZm9vYg==\n-----END CERTIFICATE-----\n",
        &format!(
            "{}\n{}\n",
            "3f786850e387550f".repeat(4),
            "src/main/Widgets".repeat(4)
        ),
    ] {
        assert_eq!(kit(harmless).await, harmless.replace('@', &line));
    }
}

#[test]
fn secrets_that_touch_overlap_or_have_many_lines_are_masked_whole() {
    let secrets = [
        "abcdefgh",
        "efghijkl",
        "the first of its lines\nthe second of its lines",
    ];
    let harness = testing::builder().secrets(secrets).build().unwrap();
    assert_eq!(
        untagged(harness.mask("abcdefghijkl abcdefghabcdefgh")),
        format!("{MASK} {MASK}{MASK}")
    );
    assert_eq!(
        untagged(harness.mask("2: the second of its lines\r\n")),
        format!("2: {MASK}\r\n")
    );
}

async fn streamed(builder: harness_core::Builder) -> Vec<String> {
    let run = builder.build().unwrap().run("Go").spawn().await.unwrap();
    run.filter_map(|event| {
        std::future::ready(if let Live::Text(piece) = event {
            Some(piece)
        } else {
            None
        })
    })
    .collect()
    .await
}

#[tokio::test]
async fn a_streamed_private_key_is_held_back_until_it_ends_or_is_longer_than_any_key() {
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} {} KEY-----", "PRIVATE"));
    let pieces = streamed(Harness::builder(Dripping(format!(
        "{begin}\nZm9v\nYmFy\n{end}\nThat is it.\nNo more."
    ))))
    .await;
    assert_eq!(
        untagged(pieces.concat()),
        format!("{MASK}\n").repeat(4) + "That is it.\nNo more."
    );
    assert_eq!(pieces.last().unwrap(), "more.");

    let pieces = streamed(Harness::builder(Dripping(format!(
        "-----BEGIN{} and so on.",
        ".".repeat(16_400)
    ))))
    .await;
    assert_eq!(
        (pieces[0].len(), pieces.last().unwrap().as_str()),
        (16_385, "on.")
    );
}

#[tokio::test]
async fn a_streamed_secret_whose_end_could_begin_another_is_not_cut_in_two() {
    let builder = Harness::builder(Dripping("say open sesame now.".into()))
        .secrets(["open sesame", "sesame street"]);
    assert_eq!(
        untagged(streamed(builder).await.concat()),
        format!("say {MASK} now.")
    );
}

fn masked(secrets: &[&str], text: &str) -> String {
    testing::builder()
        .secrets(secrets.iter().copied())
        .build()
        .unwrap()
        .mask(text)
        .into_owned()
}

#[test]
fn each_secret_has_its_own_placeholder_in_every_harness_that_is_set_up_alike() {
    let keys = ["a", "b"].map(|letter| format!("ghp_{}", letter.repeat(36)));
    let all = ["password1", "password2", &keys[0], &keys[1]]
        .map(|secret| masked(&["password1", "password2"], secret));
    assert_eq!(
        all.iter().collect::<std::collections::HashSet<_>>().len(),
        4
    );
    assert_eq!(
        masked(&["password1", "password2"], "password2 password1"),
        format!("{} {}", all[1], all[0])
    );
    assert_eq!(masked(&["password1", &keys[0]], &keys[0]), all[2]);
}

#[test]
fn a_placeholder_does_not_let_its_reader_test_a_guess() {
    assert_eq!(
        masked(&["Summer2024!"], "Summer2024!"),
        masked(&["Winter2025?"], "Winter2025?")
    );
    assert_eq!(
        masked(&["Summer2024!"], "Summer2024%21"),
        masked(&["Winter2025?"], "Winter2025%3F")
    );
}

#[test]
fn a_secret_is_not_found_inside_its_own_placeholder() {
    let once = masked(&["secret hidden"], "a secret hidden");
    assert_eq!(masked(&["secret hidden"], &once), once);
}

#[test]
fn the_base64_and_percent_encoded_forms_of_a_secret_are_masked() {
    let secret = "p@ss word/1234";
    for form in [
        "p%40ss%20word%2F1234",
        "p%40ss+word%2F1234",
        "p%40ss%20word/1234",
    ] {
        assert_eq!(untagged(masked(&[secret], form)), MASK);
    }
    for user in ["", "a:", "ab:", "abc:"] {
        let encoded = data_encoding::BASE64.encode(format!("{user}{secret}\n").as_bytes());
        assert!(
            untagged(masked(&[secret], &encoded))
                .replace(MASK, "")
                .len()
                <= 11,
            "{encoded}"
        );
    }
}
