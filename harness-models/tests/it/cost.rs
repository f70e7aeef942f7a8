use std::sync::{Arc, Mutex};

use fastrand::Rng;
use harness_core::{
    Harness, Limit, Limits, Model, Money, Stop, SubAgent, Value, json,
    model::{Price, Usage},
};
use harness_models::{Client, Fallback};

use crate::{
    APIS, Hasty, ask, echo,
    script::Turn,
    server::{Answer, End, Server},
};

fn price_of(client: Client) -> Option<[f64; 4]> {
    let Price {
        input,
        output,
        cache_read,
        cache_write,
    } = client.info().price?;
    Some(
        [
            input,
            output,
            cache_read.unwrap_or(input),
            cache_write.unwrap_or(input),
        ]
        .map(Money::as_dollars),
    )
}

#[tokio::test]
async fn usage_is_four_disjoint_counts_and_the_latest_total_wins() {
    for api in APIS {
        let usage = Usage {
            input: 100,
            cache_read: 1000,
            cache_write: if api == "gemini" { 0 } else { 10 },
            output: 7,
        };
        let server = Server::with([Turn {
            usage: Some(usage),
            ..Turn::text("Hi")
        }
        .answer(api)])
        .await;
        let cache_read = Some(Money::dollars(0.1));
        let cache_write = Some(Money::dollars(2.0));
        let reply = ask(&server.client(api).price(Price {
            cache_read,
            cache_write,
            ..Price::per_million(1.0, 10.0)
        }))
        .await
        .unwrap();
        assert_eq!(
            (reply.usage, reply.cost),
            (
                Some(usage),
                Some(Money::nanos(270_000 + usage.cache_write * 2000))
            ),
            "{api}"
        );
    }
}

#[tokio::test]
async fn vendors_own_counters_are_read() {
    let read = async |usage: Value, model| {
        let running = json!({"choices": [{"delta": {}}], "usage": {"prompt_tokens": 50, "completion_tokens": 1}});
        let events = [
            running,
            json!({"choices": [{"finish_reason": "stop"}]}),
            json!({"choices": [], "usage": usage}),
        ];
        let reply = ask(&Server::with([Answer::events(events)]).await.client(model))
            .await
            .unwrap();
        (
            reply
                .usage
                .map(|usage| [usage.input, usage.cache_read, usage.output]),
            reply.cost,
        )
    };
    let hits = json!({"prompt_tokens": 50, "prompt_cache_hit_tokens": 30, "completion_tokens": 2});
    assert_eq!(read(hits, "deepseek").await.0, Some([20, 30, 2]));
    let apart = json!({"prompt_tokens": 5, "cache_read_input_tokens": 30, "completion_tokens": 2, "total_tokens": 37});
    assert_eq!(read(apart, "vllm").await.0, Some([5, 30, 2]));
    let reasoned =
        json!({"prompt_tokens": 50, "completion_tokens": 2, "total_tokens": 152, "cost": 0.5});
    assert_eq!(
        read(reasoned.clone(), "groq").await,
        (Some([50, 0, 102]), None)
    );
    assert_eq!(read(reasoned, "openrouter").await.1, Some(Money::cents(50)));
    // A running total is not the final one, and a count of nothing is no count.
    assert_eq!(read(Value::Null, "groq").await.0, None);
    assert_eq!(
        read(json!({"prompt_tokens": 0, "completion_tokens": 0}), "groq")
            .await
            .0,
        None
    );
}

#[tokio::test]
async fn missing_usage_is_charged_at_the_estimate() {
    for api in APIS {
        let server = Server::with([Turn {
            usage: None,
            ..Turn::text("Hi")
        }
        .answer(api)])
        .await;
        let model = server
            .client(api)
            .price(Price::per_million(1.0, 10.0))
            .max_output(1000);
        let receipt = Harness::builder(model)
            .build()
            .unwrap()
            .run("Go")
            .await
            .unwrap();
        assert!(receipt.usage().cost > Money::cents(1), "{api}");
    }
}

/// A client that is never asked. Its own address keeps one in the environment from choosing another vendor's prices.
fn listed(model: &str) -> Client {
    Client::new(model).unwrap().base_url("http://127.0.0.1/v1")
}

#[tokio::test]
async fn bundled_prices_cover_cache_writes_and_long_contexts() {
    let model = listed;
    assert_eq!(
        price_of(model("anthropic:claude-haiku-4-5-20251001")),
        Some([1.0, 5.0, 0.1, 1.25])
    );
    assert_eq!(
        price_of(model("openrouter:anthropic/claude-haiku-4.5")),
        Some([1.0, 5.0, 0.1, 1.25])
    );
    assert_eq!(
        price_of(model("openai:gpt-4o-2024-05-13")),
        Some([5.0, 15.0, 5.0, 5.0])
    );
    assert_eq!(price_of(model("openai:gpt-5-unheard-of")), None);
    assert_eq!(price_of(model("ollama:gpt-5")), None);
    assert_eq!(
        price_of(model("openai:gpt-5").extra("service_tier", "priority")),
        None
    );
    assert_eq!(
        price_of(model("anthropic:new").price(Price::per_million(4.0, 8.0))),
        Some([4.0, 8.0, 4.0, 5.0])
    );
    let hourly = model("anthropic:claude-haiku-4-5").extra("cache_control", json!({"ttl": "1h"}));
    assert_eq!(price_of(hourly), Some([1.0, 5.0, 0.1, 2.0]));

    assert_eq!(
        price_of(model("anthropic:claude-sonnet-4-5")),
        Some([6.0, 22.5, 0.6, 7.5])
    );
    for (cache_read, dollars) in [(100_000, 0.33), (200_000, 0.72)] {
        let usage = Some(Usage {
            input: 100_000,
            cache_read,
            ..Usage::default()
        });
        let server = Server::with([Turn {
            usage,
            ..Turn::text("Hi")
        }
        .answer("anthropic")])
        .await;
        assert_eq!(
            ask(&server.client("anthropic:claude-sonnet-4-5"))
                .await
                .unwrap()
                .cost,
            Some(Money::dollars(dollars))
        );
    }
}

#[test]
fn every_row_of_the_price_table_is_read() {
    for row in include_str!("../../src/prices.csv")
        .lines()
        .filter(|line| !line.starts_with('#'))
    {
        let cells: Vec<_> = row.split(',').collect();
        let input = cells.get(8).unwrap_or(&cells[3]).parse().unwrap();
        for name in cells[1].split(' ') {
            let info = listed(&format!("{}:{name}", cells[0].replace("google", "gemini"))).info();
            assert_eq!(
                (info.price.map(|price| price.input), info.context_window),
                (Some(input), cells[2].parse().ok()),
                "{row}"
            );
        }
    }
}

/// A provider that keeps its own bill: $3 and $15 a million, $3.75 to write to the cache and $0.30 to read from it.
async fn provider(api: &'static str, mut rng: Rng, bill: Arc<Mutex<u64>>) -> Client {
    let bytes_per_token = rng.u64(2..6);
    let server = Server::new(move |_, request| {
        let body = &request.body;
        let limits = [
            &body["max_tokens"],
            &body["max_output_tokens"],
            &body["generationConfig"]["maxOutputTokens"],
        ];
        let allowance = limits.into_iter().find_map(Value::as_u64).unwrap();
        let all = request.text.len() as u64 / bytes_per_token;
        let fate = rng.u8(..20);
        if fate < 3 {
            return Answer::json(rng.choice([429, 500, 529]).unwrap(), json!({}));
        }
        let cache_read = rng.choice([0, all / 2, all - 1]).unwrap();
        let cache_write = if api == "anthropic" && rng.bool() {
            all - cache_read
        } else {
            0
        };
        let output = rng
            .choice([30, 30, 100, 100, 300, 900, u64::MAX])
            .unwrap()
            .min(allowance);
        let usage = Usage {
            input: all - cache_read - cache_write,
            cache_read,
            cache_write,
            output,
        };
        *bill.lock().unwrap() +=
            usage.input * 3000 + cache_read * 300 + cache_write * 3750 + output * 15_000;

        let padding = "x".repeat((output * rng.u64(..3)) as usize);
        let name = if rng.u8(..6) == 0 { "helper" } else { "echo" };
        let turn = Turn::call(
            name,
            json!({"objective": format!("{} {padding}", rng.u32(..))}),
        );
        let events = Turn {
            usage: (fate != 3).then_some(usage),
            cut_off: output == allowance,
            ..turn
        }
        .events(api);
        if fate == 4 {
            Answer::events(events.into_iter().take(2)).ending(End::Hangup)
        } else {
            Answer::events(events)
        }
    });
    server.await.client(api).price(Price {
        cache_read: Some(Money::cents(30)),
        ..Price::per_million(3.0, 15.0)
    })
}

#[tokio::test]
async fn with_a_limit_of_five_cents_no_provider_bills_more() {
    let limit = Money::cents(5);
    let mut dearest = Money::ZERO;
    let mut at_the_limit = 0;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let bill = Arc::default();
        let mut model =
            Fallback::new(provider(APIS[seed as usize % 4], rng.fork(), Arc::clone(&bill)).await);
        if rng.bool() {
            model =
                model.or(provider(rng.choice(APIS).unwrap(), rng.fork(), Arc::clone(&bill)).await);
        }
        let builder = Harness::builder(Hasty(model))
            .tool(echo("echo"))
            .tool(SubAgent::new("helper", "Does a part"));
        let receipt = builder
            .limits(Limits::default().cost(limit))
            .build()
            .unwrap()
            .run("Go")
            .await
            .unwrap();
        let billed = Money::nanos(*bill.lock().unwrap());
        let counted = receipt.usage().cost;
        assert!(
            billed <= counted && counted <= limit,
            "seed {seed}: billed {billed}, counted {counted}"
        );
        dearest = dearest.max(billed);
        at_the_limit += usize::from(receipt.stopped() == Some(&Stop::Limit(Limit::Cost)));
    }
    println!("the dearest run was billed {dearest}; {at_the_limit} stopped at the limit");
    assert!(dearest > Money::dollars(0.045) && at_the_limit > 250);
}

#[tokio::test]
async fn a_fallback_that_counts_more_tokens_stays_within_the_limit() {
    let long = json!({"x": "x".repeat(8000)});
    let turn = Turn {
        usage: Some(Usage {
            input: 1000,
            output: 10,
            ..Usage::default()
        }),
        ..Turn::call("echo", "{}")
    };
    let first = Server::with([turn.answer("anthropic"), Answer::json(529, json!({}))]).await;
    let second = Server::new(|_, request| {
        let usage = Usage {
            input: 7000,
            output: request.body["max_tokens"].as_u64().unwrap(),
            ..Usage::default()
        };
        Turn {
            usage: Some(usage),
            ..Turn::text("Done.")
        }
        .answer("anthropic")
    })
    .await;
    let [first, second] = [first, second].map(|server| {
        server
            .client("anthropic")
            .price(Price::per_million(3.0, 15.0))
    });
    let builder = Harness::builder(Fallback::new(first).or(second)).tool(echo("echo"));
    let receipt = builder
        .limits(Limits::default().cost(Money::cents(5)))
        .build()
        .unwrap()
        .run(long.to_string())
        .await
        .unwrap();
    assert_eq!(receipt.answer(), Some("Done."));
    assert!(
        receipt.usage().cost <= Money::cents(5),
        "{}",
        receipt.usage().cost
    );
}
