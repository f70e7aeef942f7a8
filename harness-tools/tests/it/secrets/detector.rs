//! Measures which values are taken for secrets. `--nocapture` prints each miss and false alarm.

use harness_core::workspace::Workspace;

use crate::scene::Scene;

/// How many secrets were missed, and in how many rows something else was taken for one.
async fn errors(table: &str) -> (usize, usize) {
    let rows: Vec<_> = table
        .lines()
        .filter_map(|row| row.split_once(" | ").filter(|_| !row.starts_with("# ")))
        .collect();
    let (mut secrets, mut misses, mut false_alarms) = (0, 0, 0);
    for (name, marked) in &rows {
        let text = marked.replace(['«', '»'], "").replace('⏎', "\n") + "\n";
        let scene = Scene::in_memory(&[(".gitignore", *name), (name, &text)]);
        let found = scene.folder.secrets().await.unwrap();
        let wanted: Vec<_> = marked.split(['«', '»']).skip(1).step_by(2).collect();
        secrets += wanted.len();
        for secret in wanted
            .iter()
            .filter(|secret| !found.iter().any(|value| value.contains(**secret)))
        {
            println!("missed {secret} in {marked}");
            misses += 1;
        }
        if let Some(value) = found
            .iter()
            .find(|value| !wanted.iter().any(|secret| secret.contains(*value)))
        {
            println!("false alarm {value} in {marked}");
            false_alarms += 1;
        }
    }
    let ordinary = rows
        .iter()
        .filter(|(_, marked)| !marked.contains('«'))
        .count();
    println!(
        "{misses} of {secrets} missed; {false_alarms} false alarms in {} rows, {ordinary} ordinary",
        rows.len()
    );
    (misses, false_alarms)
}

#[tokio::test]
async fn the_lines_on_which_it_was_tuned_are_all_judged_rightly() {
    assert_eq!(errors(include_str!("tuning.txt")).await, (0, 0));
}

#[tokio::test]
async fn lines_that_were_held_out_have_the_documented_errors() {
    assert_eq!(errors(include_str!("held_out.txt")).await, (5, 3));
}
