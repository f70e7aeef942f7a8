//! Finding notes: by text in any language, and by meaning.

use std::sync::{Arc, Mutex};

use harness_core::{BoxError, async_trait};
use harness_memory::{Embedder, Memory, SearchMethod};

use crate::place::{Place, in_each_place};

in_each_place! {
    text_is_found_in_another_form_and_in_any_script,
    a_note_is_embedded_once_for_each_wording_and_model,
    recall_goes_on_by_text_when_the_embedder_fails_and_says_so,
    text_alone_answers_most_of_the_labelled_set,
}

async fn first(memory: &Memory, query: &str, method: SearchMethod) -> Option<String> {
    memory
        .search(query, method, 1)
        .await
        .unwrap()
        .pop()
        .map(|note| note.text)
}

async fn text_is_found_in_another_form_and_in_any_script(place: &Place) {
    let pairs = [
        ("База лежит на втором диске", "где базу искать"),
        ("Ёлочные игрушки", "елочная"),
        ("Об'єкти мають власників", "обʼєктів"),
        ("Żółwie mieszkają w Łodzi", "zolwia"),
        ("Użytkownik ma konto", "użytkowników"),
        ("Die Datenbankverbindung bricht ab", "Verbindungen"),
        ("数据库连接池很小", "连接"),
        ("パスワードは毎月変える", "ﾊﾟｽﾜｰﾄﾞ"),
        ("ฐานข้อมูลอยู่ที่กรุงเทพ", "ข้อมูล"),
        ("서버는 서울에 있다", "서버가"),
        ("डेटाबेस मुंबई में है", "डेटाबेसों"),
        ("المكتبة مغلقة", "مكتبة"),
        ("İstanbul ofisi", "ISTANBULDA"),
        ("Call parse_invoice_total first", "invoices"),
        ("Redis listens on 6380", "6380"),
    ];
    let memory = place.memory();
    memory
        .remember_all(pairs.map(|(note, _)| note))
        .await
        .unwrap();
    for (note, query) in pairs {
        assert_eq!(
            first(&memory, query, SearchMethod::Text).await.as_deref(),
            Some(note),
            "{query}"
        );
    }
    for query in ["", "\"", "* NEAR( -x:y \0", "🦀", &"я".repeat(1 << 20)] {
        assert_eq!(first(&memory, query, SearchMethod::Text).await, None);
    }
}

/// A stand-in with two meanings, which keeps the texts that it got.
#[derive(Clone, Default)]
struct Pets(&'static str, Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Embedder for Pets {
    fn name(&self) -> String {
        self.0.into()
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
        self.1.lock().unwrap().extend_from_slice(texts);
        let has =
            |text: &str, words: [&str; 2]| f32::from(words.iter().any(|word| text.contains(word)));
        match self.0 {
            "down" => Err("it is down".into()),
            "short" => Ok(Vec::new()),
            "nan" => Ok(vec![vec![f32::NAN]; texts.len()]),
            _ => Ok(texts
                .iter()
                .map(|text| {
                    vec![
                        has(text, ["dog", "puppy"]),
                        has(text, ["cat", "kitten"]),
                        0.1,
                    ]
                })
                .collect()),
        }
    }
}

async fn a_note_is_embedded_once_for_each_wording_and_model(place: &Place) {
    let plain = place.memory();
    let pets = Pets("one", Arc::default());
    plain
        .remember_all(["dog", "cat", "port 6380"])
        .await
        .unwrap();
    let memory = plain.clone().embedder(pets.clone());
    assert_eq!(first(&memory, "puppy", SearchMethod::Text).await, None);
    assert_eq!(
        memory.recall("puppy", 1).await.unwrap().notes[0].text,
        "dog"
    );
    assert_eq!(
        first(&memory, "6380", SearchMethod::Hybrid).await.unwrap(),
        "port 6380"
    );
    memory.correct(2, "old cat").await.unwrap();
    assert_eq!(
        first(&memory, "kitten", SearchMethod::Vectors)
            .await
            .unwrap(),
        "old cat"
    );
    assert_eq!(
        *pets.1.lock().unwrap(),
        [
            "dog",
            "cat",
            "port 6380",
            "puppy",
            "6380",
            "old cat",
            "kitten"
        ]
    );

    let other = Pets("two", Arc::default());
    plain.embedder(other.clone()).embed_all().await.unwrap();
    assert_eq!(other.1.lock().unwrap().len(), 3);
}

async fn recall_goes_on_by_text_when_the_embedder_fails_and_says_so(place: &Place) {
    let memory = place.memory();
    memory.remember("dog").await.unwrap();
    for (name, cause) in [
        ("down", "it is down"),
        ("short", "0 vectors for 1"),
        ("nan", "not a number"),
    ] {
        let found = memory
            .clone()
            .embedder(Pets(name, Arc::default()))
            .recall("dogs", 5)
            .await
            .unwrap();
        assert!(found.notes.len() == 1 && found.embedder_failed.unwrap().contains(cause));
    }
}

#[cfg(feature = "remote-embeddings")]
#[tokio::test]
async fn an_endpoint_is_asked_in_openais_format_and_its_key_stays_out_of_errors() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1/", listener.local_addr().unwrap());
    let server = tokio::spawn(async move {
        let shuffled =
            r#"{"data": [{"index": 1, "embedding": [0, 1]}, {"index": 0, "embedding": [1, 0]}]}"#;
        let mut request = Vec::new();
        for (status, body) in [
            (200, shuffled),
            (401, r#"{"error": "swordfish-42 is wrong"}"#),
        ] {
            let (mut socket, _) = listener.accept().await.unwrap();
            request.clear();
            while !request.ends_with(b"}") {
                assert_ne!(socket.read_buf(&mut request).await.unwrap(), 0);
            }
            socket
                .write_all(
                    format!("HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}").as_bytes(),
                )
                .await
                .unwrap();
        }
        String::from_utf8(request).unwrap()
    });
    let endpoint = harness_memory::EmbeddingEndpoint::new(&url, "small")
        .unwrap()
        .api_key("swordfish-42");
    let texts = ["a".into(), "b".into()];
    assert_eq!(
        endpoint.embed(&texts).await.unwrap(),
        [[1.0, 0.0], [0.0, 1.0]]
    );
    let error = endpoint.embed(&texts).await.unwrap_err().to_string();
    assert!(
        error.contains("401") && error.contains("is wrong") && !error.contains("swordfish"),
        "{error}"
    );
    let request = server.await.unwrap();
    for part in [
        "POST /v1/embeddings ",
        "Bearer swordfish-42",
        r#""input":["a","b"]"#,
        r#""model":"small""#,
    ] {
        assert!(request.contains(part), "{request}");
    }
}

/// Recall at 5 over the model-labelled set, all of it in one memory. It prints a line for each language.
async fn measure(memory: Memory, methods: &[SearchMethod]) -> Vec<f64> {
    let lines = include_str!("../data/recall.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    let set: Vec<Vec<_>> = lines.map(|line| line.split(" | ").collect()).collect();
    let memory = memory.cap(1000);
    let mut overall = Vec::new();
    memory
        .remember_all(set.iter().map(|row| row[1]))
        .await
        .unwrap();
    for method in methods {
        let mut total = 0;
        print!("{method:?}:");
        for rows in set.chunk_by(|a, b| a[0] == b[0]) {
            let mut hits = 0;
            for row in rows {
                let found = memory.search(row[2], *method, 5).await.unwrap();
                hits += usize::from(found.iter().any(|note| note.text == row[1]));
            }
            print!(" {} {hits}/{},", rows[0][0], rows.len());
            total += hits;
        }
        println!(" all {total}/{}", set.len());
        overall.push(total as f64 / set.len() as f64);
    }
    overall
}

async fn text_alone_answers_most_of_the_labelled_set(place: &Place) {
    let memory = place.memory();
    assert!(measure(memory, &[SearchMethod::Text]).await[0] > 0.6);
}

#[cfg(all(unix, feature = "local-embeddings"))]
mod local {
    use harness_core::{Harness, json, model::Reply, testing::Scripted};
    use harness_memory::LocalEmbedder;

    use super::*;
    use crate::{child, shop::Shop};

    async fn model(name: &str) -> LocalEmbedder {
        let downloads = concat!(env!("CARGO_TARGET_TMPDIR"), "/models");
        LocalEmbedder::from_hub(&format!("sentence-transformers/{name}"), downloads)
            .await
            .unwrap()
    }

    #[tokio::test]
    #[ignore = "needs all-MiniLM-L6-v2 from Hugging Face"]
    async fn what_one_process_stored_the_next_recalls_from_a_paraphrase() {
        const FACT: &str = "Invoices go out monthly";
        const PARAPHRASE: &str = "How often are customers billed?";
        if let Some((shop, _)) = child::orders() {
            let memory = Memory::open(shop.folder.join("memory.db")).unwrap();
            let script = Scripted::new([
                Reply::call("remember", json!({"text": FACT})),
                Reply::text("Done."),
            ]);
            Harness::builder(script)
                .with(memory.clone())
                .build()
                .unwrap()
                .run("Learn")
                .await
                .unwrap();
            memory
                .remember_all([
                    "The logo is green",
                    "Tests need Redis",
                    "Images are resized on upload",
                ])
                .await
                .unwrap();
            return child::say("stored");
        }
        let shop = Shop::new();
        child::Process::start(&shop, "").report();
        let memory = Memory::open(shop.folder.join("memory.db"))
            .unwrap()
            .shown(1);
        assert_ne!(
            first(&memory, PARAPHRASE, SearchMethod::Text)
                .await
                .as_deref(),
            Some(FACT)
        );

        let script = Scripted::new(["Monthly."]);
        let memory = memory.shown(2).embedder(model("all-MiniLM-L6-v2").await);
        Harness::builder(script.clone())
            .with(memory)
            .build()
            .unwrap()
            .run(PARAPHRASE)
            .await
            .unwrap();
        assert!(script.requests()[0].messages[0].text().contains(FACT));
    }

    async fn measure_with(name: &str) -> Vec<f64> {
        let (memory, _folder) = crate::memory::fresh();
        measure(
            memory.embedder(model(name).await),
            &[
                SearchMethod::Text,
                SearchMethod::Vectors,
                SearchMethod::Hybrid,
            ],
        )
        .await
    }

    #[tokio::test]
    #[ignore = "needs all-MiniLM-L6-v2 from Hugging Face"]
    async fn hybrid_beats_text_with_an_english_model() {
        let recall = measure_with("all-MiniLM-L6-v2").await;
        assert!(recall[2] > recall[0], "{recall:?}");
    }

    #[tokio::test]
    #[ignore = "needs paraphrase-multilingual-MiniLM-L12-v2 from Hugging Face"]
    async fn hybrid_beats_text_with_a_multilingual_model() {
        let recall = measure_with("paraphrase-multilingual-MiniLM-L12-v2").await;
        assert!(recall[2] > recall[0], "{recall:?}");
    }

    #[tokio::test]
    async fn a_model_that_cannot_be_loaded_is_named() {
        let folder = tempfile::tempdir().unwrap();
        assert!(
            LocalEmbedder::from_folder(&folder)
                .await
                .err()
                .unwrap()
                .to_string()
                .contains("config.json")
        );
        assert!(
            LocalEmbedder::from_hub("../up", &folder)
                .await
                .err()
                .unwrap()
                .to_string()
                .contains("owner/model")
        );
    }
}
