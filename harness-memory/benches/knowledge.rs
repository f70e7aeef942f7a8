//! How long recall and the project map take. It needs `rg`, and fails if the map takes over twice as long as it.
//!
//! With a folder as its argument, it maps that folder in place of a generated one.

use std::{
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use harness_core::{BoxError, async_trait};
use harness_memory::{Embedder, Memory, ProjectMap, SearchMethod};
use harness_tools::Folder;

/// Random vectors of all-MiniLM-L6-v2's size, so that the figures leave the model's own time out.
struct Noise;

#[async_trait]
impl Embedder for Noise {
    fn name(&self) -> String {
        "noise".into()
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
        Ok(texts
            .iter()
            .map(|_| (0..384).map(|_| fastrand::f32() - 0.5).collect())
            .collect())
    }
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// Each note is twelve words drawn from the labelled set's English notes, and the queries are its English questions.
/// So few words make every indexed term common, which is hard on a search by text.
async fn recall(entries: u32) {
    let rows = || {
        include_str!("../tests/data/recall.txt")
            .lines()
            .filter_map(|row| row.strip_prefix("en | ")?.split_once(" | "))
    };
    let words: Vec<_> = rows().flat_map(|(note, _)| note.split(' ')).collect();
    let folder = tempfile::tempdir().unwrap();
    let memory = Memory::open(folder.path().join("memory.db"))
        .unwrap()
        .cap(entries)
        .embedder(Noise);
    let note = |_| {
        [(); 12]
            .map(|()| words[fastrand::usize(..words.len())])
            .join(" ")
    };
    memory.remember_all((0..entries).map(note)).await.unwrap();
    memory.embed_all().await.unwrap();
    for method in [
        Some(SearchMethod::Text),
        Some(SearchMethod::Vectors),
        Some(SearchMethod::Hybrid),
        None,
    ] {
        let mut times = Vec::new();
        for (_, query) in rows() {
            let began = Instant::now();
            match method {
                Some(method) => drop(memory.search(query, method, 5).await.unwrap()),
                None => drop(memory.recall(query, 5).await.unwrap()),
            }
            times.push(began.elapsed());
        }
        let what = method.map_or("recall, with its write".into(), |method| {
            format!("{method:?}")
        });
        println!("{entries} notes, {what}: {:.2?}", median(times));
    }
}

fn map(root: &Path) {
    let timed = |work: &dyn Fn()| {
        let began = Instant::now();
        work();
        began.elapsed()
    };
    let draw = || {
        ProjectMap::default()
            .render(&Folder::open(root).unwrap())
            .unwrap()
    };
    let list = || {
        assert!(
            Command::new("rg")
                .arg("--files")
                .current_dir(root)
                .stdout(Stdio::null())
                .status()
                .unwrap()
                .success()
        )
    };
    let (ours, theirs) = (0..21)
        .map(|_| (timed(&|| drop(draw())), timed(&list)))
        .unzip();
    let ours = median(ours);
    let theirs = median(theirs);
    eprintln!("{}", draw());
    println!("map: {ours:.1?}; rg --files: {theirs:.1?}");
    assert!(ours <= 2 * theirs);
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    if let Some(root) = std::env::args()
        .nth(1)
        .filter(|argument| argument != "--bench")
    {
        return map(root.as_ref());
    }
    let root = tempfile::tempdir().unwrap();
    for n in 0..20_000 {
        let folder = root
            .path()
            .join(format!("package{}/src/module{}", n % 40, n % 2000));
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(format!("file{n}.rs")), "").unwrap();
    }
    map(root.path());
    fastrand::seed(7);
    recall(100).await;
    recall(100_000).await;
}
