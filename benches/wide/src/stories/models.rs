//! Start-up, the providers' streams, and many tools.

use harness_core::{json, model::Reply};

use super::{code, line, path, tree};
use crate::{
    servers,
    story::{Act, Series, Story, call, story, time},
};

pub const ALL: &[Series] = &[
    Series {
        unit: "path rules",
        usual: 10,
        tell: start_up,
    },
    Series {
        unit: "events",
        usual: 10_000,
        tell: |n| text("openai-chat", n),
    },
    Series {
        unit: "events",
        usual: 10_000,
        tell: |n| text("openai-responses", n),
    },
    Series {
        unit: "events",
        usual: 10_000,
        tell: |n| text("anthropic", n),
    },
    Series {
        unit: "events",
        usual: 10_000,
        tell: |n| text("gemini", n),
    },
    Series {
        unit: "KB",
        usual: 100,
        tell: |n| argument("openai-chat", n),
    },
    Series {
        unit: "KB",
        usual: 100,
        tell: |n| argument("openai-responses", n),
    },
    Series {
        unit: "KB",
        usual: 100,
        tell: |n| argument("anthropic", n),
    },
    Series {
        unit: "KB",
        usual: 100,
        tell: |n| argument("gemini", n),
    },
    Series {
        unit: "KB",
        usual: 1000,
        tell: long_event,
    },
    Series {
        unit: "calls",
        usual: 12,
        tell: many_calls,
    },
    Series {
        unit: "tools",
        usual: 50,
        tell: many_tools,
    },
];

fn start_up(n: usize) -> Story {
    let rules = Vec::from_iter((0..n).map(|at| format!("src/part_{at}/**/*.rs")));
    story()
        .set("policy", json!({"write": rules}))
        .then(time("Start-up and a run of one reply", Act::Start).done())
}

fn text(api: &'static str, n: usize) -> Story {
    let text = "and ".repeat(n - 1) + "end.";
    story().wire(api, 4).then(
        time(format!("Decode `{api}`: text, 4 bytes an event"), Act::Ask)
            .reply(&*text)
            .says(text),
    )
}

fn argument(api: &'static str, n: usize) -> Story {
    let (text, events) = (
        &code(n * 21)[..n * 1000],
        if api == "gemini" {
            "in one event"
        } else {
            "16 bytes an event"
        },
    );
    let name = format!("Decode `{api}`: a new file, {events}");
    story().wire(api, 16).then(
        call(
            &name,
            "write_file",
            json!({"path": "a.rs", "content": text}),
        )
        .leaves("a.rs", text),
    )
}

fn long_event(n: usize) -> Story {
    let text = "and ".repeat(n * 250) + "end.";
    let ask = time("Decode one long event, in packets", Act::Ask)
        .reply(&*text)
        .says(text);
    story().wire("openai-chat", usize::MAX).then(ask)
}

fn many_calls(n: usize) -> Story {
    let reply = (0..n).fold(Reply::new(Vec::new()), |reply, at| {
        reply.and_call("read_file", json!({"path": path(at)}))
    });
    let run = time("Decode and make many calls of one reply", Act::Run)
        .reply(reply)
        .done();
    story()
        .wire("openai-chat", 16)
        .files(tree(n))
        .then(run.journals(line(n - 1).trim()))
}

fn many_tools(n: usize) -> Story {
    let program = std::env::current_exe().unwrap_or_default();
    let server = json!({"command": program, "args": [servers::MCP, n.to_string()], "trust": true, "on_demand": false});
    let last = format!("shop__orders_{}", n - 1);
    let steps = time("MCP tools, all offered: 20 steps", Act::Run).calls(
        &last,
        20,
        |at| json!({"id": 1000 + at}),
    );
    story()
        .wire("openai-chat", usize::MAX)
        .set("mcp", json!({"shop": server}))
        .then(
            time("MCP tools, all offered: start-up", Act::Start)
                .done()
                .journals(&last),
        )
        .then(steps.done().journals("served order 1019"))
}
