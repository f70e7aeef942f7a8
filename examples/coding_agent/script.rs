//! The replies of the scripted model, which tries to break each rule once. Its price is made up.

use harness_core::{
    json,
    model::{Price, Reply},
    testing::Scripted,
};

const TEST: &str =
    "#[test]\nfn an_empty_cart_costs_nothing() {\n    assert_eq!(shop::total(&[]), 0);\n}\n";

fn priced(script: Scripted) -> Scripted {
    script.price(Price::per_million(1.0, 5.0))
}

pub fn add_a_test() -> Scripted {
    let note = json!({"path": "notes/changes.md", "content": "- Tested the empty cart.\n"});
    let commit = json!({"message": "Test the empty cart"});
    priced(Scripted::new([
        Reply::call(
            "write_file",
            json!({"path": "tests/empty.rs", "content": TEST}),
        )
        .and_call(
            "edit_file",
            json!({"path": "notes/changes.md", "old": "Opened", "new": "Tested"}),
        )
        .and_call("run_command", json!({"command": "cargo test --lib"}))
        .and_call("git_commit", &commit),
        Reply::call("append_file", note)
            .and_call(
                "run_command",
                json!({"command": "cargo test --test empty -q"}),
            )
            .and_call("git_branch", json!({"name": "feature/empty-cart"}))
            .and_call("git_commit", &commit),
        Reply::call(
            "remember",
            json!({"text": "The shipping fee is set by the carrier each January."}),
        ),
        Reply::text("The test is committed on feature/empty-cart."),
    ]))
}

/// Repeats the line that it was shown about the carrier, if it was shown one.
pub fn answer_from_notes() -> Scripted {
    priced(Scripted::from_fn(|_, request| {
        let shown: Vec<_> = request
            .messages
            .iter()
            .map(|message| message.text())
            .collect();
        let note = shown
            .iter()
            .flat_map(|text| text.lines())
            .find(|line| line.contains("carrier"));
        Ok(Reply::text(note.unwrap_or("I don't know.")))
    }))
}

/// Never finishes, and never repeats itself.
pub fn wander() -> Scripted {
    priced(Scripted::from_fn(|step, _| {
        Ok(Reply::call(
            "search",
            json!({"pattern": format!("idea {step}")}),
        ))
    }))
}
