//! Replies recorded from real providers, against what each provider's own SDK reads from them.

use std::{fs, path::PathBuf};

use harness_core::{
    Value, json,
    model::{Delta, Finish, Message, Model, ModelErrorKind, Request},
};

use crate::{
    APIS,
    server::{Answer, Server},
};

#[tokio::test]
#[ignore = "needs recorded replies in the folder that HARNESS_WIRE names"]
async fn recorded_replies_read_as_the_official_sdks_read_them() {
    let folder = PathBuf::from(std::env::var_os("HARNESS_WIRE").expect("HARNESS_WIRE is not set"));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut wrong = Vec::new();
    for api in APIS {
        let cases = fs::read_to_string(folder.join(format!("{api}.jsonl"))).unwrap();
        assert!(!cases.trim().is_empty(), "{api} has no cases");
        for case in cases
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
        {
            let [content_type, body] =
                ["content_type", "body"].map(|field| case[field].as_str().unwrap());
            let whole = Answer::new(case["status"].as_u64().unwrap() as u16, content_type, body);
            let answers = [
                whole.clone(),
                whole.clone().split(&mut rng, 500),
                whole.split(&mut rng, 8),
            ];
            let model = Server::with(answers).await.client(api);
            for way in ["whole", "split", "split finely"] {
                let got = read(&model).await;
                if got != case["expect"] {
                    wrong.push(format!(
                        "{}, {way}:\n  got {got}\n  not {}",
                        case["name"], case["expect"]
                    ));
                    break;
                }
            }
        }
        println!("{api}: {} cases", cases.lines().count());
    }
    assert!(
        wrong.is_empty(),
        "{} cases differ\n{}",
        wrong.len(),
        wrong.join("\n")
    );
}

async fn read(model: &impl Model) -> Value {
    let messages = [Message::user("Hello")];
    let mut shown = String::new();
    let mut sink = |delta: Delta<'_>| {
        if let Delta::Text(piece) = delta {
            shown.push_str(piece);
        }
    };
    let reply = match model.reply(&Request::new(&messages), &mut sink).await {
        Ok(reply) => reply,
        // The provider's own error must come through, and not a failure to read it.
        Err(error) if error.kind == ModelErrorKind::BrokenStream => {
            return json!({"error": error.to_string()});
        }
        Err(_) => return json!({"error": true}),
    };
    assert_eq!(shown, reply.joined_text());
    let cut_off = reply.finish == Finish::CutOff;
    let calls = crate::calls(&reply);
    let calls = calls
        .as_array()
        .unwrap()
        .iter()
        .map(|call| json!({"name": call[0], "arguments": call[1]}));
    let calls = (!cut_off).then(|| calls.collect::<Value>());
    json!({"text": shown, "calls": calls, "cut_off": cut_off, "usage": reply.usage})
}
