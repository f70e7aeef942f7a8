//! A scripted model behind an OpenAI-compatible address on loopback.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, mpsc},
};

use serde_json::{Value, json};

pub enum Line {
    /// A delta, and the reason for finishing.
    Reply(Value, &'static str),
    Refusal(u16, &'static str),
    /// The line, once the other end of the channel is dropped.
    Held(mpsc::Receiver<()>, Box<Line>),
}

pub fn say(text: &str) -> Line {
    Line::Reply(json!({"content": text}), "stop")
}

pub fn call(tool: &str, args: Value) -> Line {
    let function = json!({"name": tool, "arguments": args.to_string()});
    Line::Reply(
        json!({"tool_calls": [{"index": 0, "id": "x", "type": "function", "function": function}]}),
        "tool_calls",
    )
}

pub fn write(path: &str, content: &str) -> Line {
    call("write_file", json!({"path": path, "content": content}))
}

pub fn command(line: &str) -> Line {
    call("run_command", json!({"command": line}))
}

pub fn held(line: Line) -> (mpsc::Sender<()>, Line) {
    let (release, released) = mpsc::channel();
    (release, Line::Held(released, Box::new(line)))
}

#[derive(Clone)]
pub struct Server {
    pub url: String,
    script: Arc<Mutex<VecDeque<Line>>>,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let server = Self {
            url,
            script: Arc::default(),
            requests: Arc::default(),
        };
        let shared = server.clone();
        serve(listener, move |request| {
            let line = shared.script.lock().unwrap().pop_front();
            shared.requests.lock().unwrap().push(request);
            response(line.unwrap_or(Line::Refusal(400, "the script has ended")))
        });
        server
    }

    pub fn script(&self, lines: impl IntoIterator<Item = Line>) {
        self.script.lock().unwrap().extend(lines);
    }

    /// Each request's body, with its request line and headers under `head`.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }

    /// The conversation of the latest request, as text.
    pub fn heard(&self) -> String {
        self.requests().last().unwrap()["messages"].to_string()
    }
}

/// A status, a content type and a body.
pub type Response = (u16, &'static str, String);

/// Answers each request, given its JSON body with the request line and headers under `head`.
pub fn serve(listener: TcpListener, answer: impl Fn(Value) -> Response + Clone + Send + 'static) {
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || exchange(stream, answer));
        }
    });
}

fn exchange(mut stream: TcpStream, answer: impl Fn(Value) -> Response) -> std::io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head.iter().find_map(|line| {
        line.to_lowercase()
            .strip_prefix("content-length: ")?
            .parse()
            .ok()
    });
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let mut request: Value = serde_json::from_slice(&body).unwrap_or_default();
    request["head"] = head.join("\n").into();
    let (status, kind, body) = answer(request);
    let headers = format!(
        "content-type: {kind}\r\ncontent-length: {}\r\nconnection: close",
        body.len()
    );
    stream.write_all(format!("HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}").as_bytes())
}

fn response(line: Line) -> Response {
    match line {
        Line::Held(released, line) => {
            let _ = released.recv();
            response(*line)
        }
        Line::Refusal(status, why) => (
            status,
            "application/json",
            json!({"error": {"message": why}}).to_string(),
        ),
        Line::Reply(delta, finish) => {
            let usage = json!({"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}});
            let chunks = [
                json!({"choices": [{"index": 0, "delta": delta}]}),
                json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}),
                json!({"choices": [], "usage": usage}),
            ];
            (
                200,
                "text/event-stream",
                chunks.map(|chunk| format!("data: {chunk}\n\n")).concat() + "data: [DONE]\n\n",
            )
        }
    }
}
