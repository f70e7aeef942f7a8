//! Rules that would hold nothing, given in code.

use std::time::Duration;

use harness_core::{Builder, Error, json, tool};
use harness_tools::{Rules, Shell, plan, rules::RuleSettings};

use crate::scene::{Scene, write};

/// Why the run did not start. If it did, it has written a file.
async fn refusal(scene: &Scene, equip: impl FnOnce(Builder) -> Builder) -> Option<String> {
    let builder = scene
        .builder(&[write("made", "")])
        .tool(tool("refund", "", |_: Either| async {}));
    match equip(builder).build().unwrap().run("Go").await {
        Ok(_) => None,
        Err(Error::Invalid(why)) if !scene.at("made").exists() => Some(why),
        Err(other) => panic!("{other}"),
    }
}

fn rules(settings: harness_core::Value) -> Rules {
    serde_json::from_value::<RuleSettings>(settings)
        .unwrap()
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_rule_that_matches_nothing_keeps_the_run_from_starting() {
    let scene = Scene::new(&[("keys/a", ""), ("config/secrets", "")]);
    for (settings, why) in [
        (
            json!({"tools": {"deny": "refnud"}}),
            "policy.tools.deny: `refnud` names no tool. Did you mean `refund`?",
        ),
        (
            json!({"tools": {"ask": "write_files"}}),
            "Did you mean `write_file`?",
        ),
        (
            json!({"arguments": {"writefile": {"path": "^a"}}}),
            "policy.arguments: `writefile` names no tool",
        ),
        (
            json!({"arguments": {"write_file": {"paht": "^a"}}}),
            "there is no argument `paht`",
        ),
        (
            json!({"arguments": {"refund": {"paht": "^a"}}}),
            "there is no argument `paht`. Did you mean `path`?",
        ),
        (json!({"deny": scene.at("keys")}), "is an absolute path"),
        (
            json!({"tools": {"deny": "deploy"}}),
            "write `{optional: deploy}` in `tools.deny`",
        ),
        (
            json!({"deny": "config/secret"}),
            "`config/secret` matches nothing in the workspace. Did you mean `secrets`?",
        ),
        (
            json!({"read_only": "generated/**"}),
            "policy.read_only: `generated/**` matches nothing",
        ),
        (
            json!({"delete": {"deny": "/secrets"}}),
            "policy.delete.deny: `/secrets` matches nothing",
        ),
    ] {
        let said = refusal(&scene, |builder| builder.policy(rules(settings)))
            .await
            .unwrap_or_default();
        assert!(said.contains(why), "no {why:?} in {said:?}");
    }
    let in_a_copy = |builder| {
        plan::dry_run(builder, &scene.folder).policy(rules(json!({"deny": scene.at("keys")})))
    };
    assert!(
        refusal(&scene, in_a_copy)
            .await
            .is_some_and(|why| why.contains("is an absolute path"))
    );
}

#[test]
fn a_path_rule_cannot_start_with_a_variable() {
    for rule in [
        "~/app/keys",
        "$HOME/app/keys",
        "${HOME}/app/keys",
        "$PWD/keys",
    ] {
        assert!(
            Rules::builder()
                .deny([rule])
                .build()
                .unwrap_err()
                .to_string()
                .contains("is not a path in the workspace"),
            "{rule}"
        );
    }
    Rules::builder()
        .deny(["$id.tsx", "$RECYCLE.BIN", "./$HOME"])
        .build()
        .unwrap();
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(tag = "by")]
#[allow(dead_code, reason = "only its schema is used")]
enum Either {
    Path { path: String },
    Id { id: u64 },
}

#[tokio::test]
async fn rules_may_be_shared_with_a_harness_that_has_other_tools() {
    for settings in [
        json!({"tools": {"deny": [{"optional": "deploy"}, "refunds*", "git_push"], "ask": "REFUND"}}),
        json!({"arguments": {"git_commit": {"message": "^a"}, "deploy*": {"to": "^a"}}}),
        json!({"arguments": {"git_pish": {"path": "^a"}}}),
        json!({"deny": "/keys"}),
    ] {
        let scene = Scene::new(&[("keys/a", "")]);
        let pull = tool("git_pish", "", |_: Either| async {});
        assert_eq!(
            refusal(&scene, |builder| builder.tool(pull).policy(rules(settings))).await,
            None
        );
        assert!(scene.at("made").exists());
    }
}

#[tokio::test]
async fn a_path_rule_may_match_in_any_case_or_at_any_depth_and_a_wildcard_need_not_match() {
    let scene = Scene::new(&[("app/Keys/a", ""), ("app/node_modules/a", "")]);
    let settings = json!({"deny": ["keys", "APP/keys/**", "*.pem"], "read_only": "node_modules", "write": ["new", "made"]});
    assert_eq!(
        refusal(&scene, |builder| builder.policy(rules(settings))).await,
        None
    );
}

#[tokio::test]
async fn an_optional_path_need_not_exist_and_still_binds() {
    let in_code = Rules::builder()
        .read_only(["optional: made"])
        .build()
        .unwrap();
    for rules in [rules(json!({"read_only": {"optional": "made"}})), in_code] {
        let scene = Scene::new(&[]);
        assert_eq!(refusal(&scene, |builder| builder.policy(rules)).await, None);
        assert!(!scene.at("made").exists());
    }
}

#[tokio::test]
async fn a_shell_that_is_to_protect_a_glob_does_nothing() {
    let (scene, shell) = (
        Scene::new(&[("app.ini", "kept")]),
        Shell::default().protect("*.ini"),
    );
    let said = refusal(&scene, |builder| builder.policy(shell.clone()))
        .await
        .unwrap_or_default();
    assert!(said.contains("`*.ini` is a glob"), "{said}");
    let kit = scene.kit().await;
    let ran = shell
        .run(
            "rm app.ini",
            scene.folder.root(),
            Duration::from_secs(60),
            &kit.context(),
        )
        .await;
    assert!(ran.unwrap_err().to_string().contains("`*.ini` is a glob"));
    assert_eq!(scene.read("app.ini"), "kept");
}
