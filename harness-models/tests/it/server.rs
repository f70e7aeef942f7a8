//! An HTTP server that answers as a test tells it to, and keeps what it was sent.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex},
};

use harness_core::Value;
use harness_models::Client;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

pub const KEY: &str = "test-key-0123456789";

#[derive(Clone)]
pub struct Received {
    /// Such as `/v1/messages`.
    pub target: String,
    pub headers: HashMap<String, String>,
    pub text: String,
    pub body: Value,
    /// Which connection it came on.
    pub connection: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Clean,
    Hangup,
    Silence,
    /// The connection is closed before any of the answer.
    Unanswered,
}

#[derive(Clone)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    /// Each is sent as an HTTP chunk, so the client gets it apart from the next.
    pub chunks: Vec<Vec<u8>>,
    pub end: End,
}

impl Answer {
    pub fn new(status: u16, content_type: &str, body: impl ToString) -> Self {
        let headers = vec![("content-type", content_type.into())];
        Self {
            status,
            headers,
            chunks: vec![body.to_string().into()],
            end: End::Clean,
        }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::new(status, "application/json", body)
    }

    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        Self::new(
            200,
            "text/event-stream",
            events
                .into_iter()
                .map(|it| format!("data: {it}\n\n"))
                .collect::<String>(),
        )
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn ending(self, end: End) -> Self {
        Self { end, ..self }
    }

    /// The same bytes, in pieces of 1 to `longest`.
    pub fn split(mut self, rng: &mut fastrand::Rng, longest: usize) -> Self {
        let whole = std::mem::take(&mut self.chunks).concat();
        let mut rest = whole.as_slice();
        while let Some(piece) = rest.split_off(..rng.usize(1..=longest).min(rest.len().max(1))) {
            self.chunks.push(piece.into());
        }
        self
    }
}

type Script = Box<dyn FnMut(usize, &Received) -> Answer + Send>;

pub struct Server {
    pub url: String,
    state: Arc<Mutex<(Script, Vec<Received>)>>,
}

impl Server {
    /// Works each answer out from the request and its number.
    pub async fn new(script: impl FnMut(usize, &Received) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new((Box::new(script) as Script, Vec::new())));
        let shared = state.clone();
        tokio::spawn(async move {
            for connection in 0.. {
                tokio::spawn(serve(
                    listener.accept().await.unwrap().0,
                    connection,
                    shared.clone(),
                ));
            }
        });
        Self { url, state }
    }

    /// Gives these answers in order, and the last one from then on.
    pub async fn with(answers: impl Into<Vec<Answer>>) -> Self {
        let answers = answers.into();
        Self::new(move |index, _| answers[index.min(answers.len() - 1)].clone()).await
    }

    /// A client for `API:NAME`, or for a model called `test` if only the API is given.
    pub fn client(&self, model: &str) -> Client {
        let model = if model.contains(':') {
            model.into()
        } else {
            format!("{model}:test")
        };
        Client::new(&model)
            .unwrap()
            .base_url(&self.url)
            .api_key(KEY)
    }

    pub fn received(&self) -> Vec<Received> {
        self.state.lock().unwrap().1.clone()
    }

    pub fn last(&self) -> Received {
        self.received().pop().unwrap()
    }
}

async fn serve(
    socket: TcpStream,
    connection: usize,
    state: Arc<Mutex<(Script, Vec<Received>)>>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if socket.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        let fields = head.lines().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> = fields
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        let mut bytes = vec![0; headers["content-length"].parse().unwrap()];
        socket.read_exact(&mut bytes).await?;
        let target = head.split(' ').nth(1).unwrap().into();
        let text = String::from_utf8(bytes).unwrap();
        let received = Received {
            target,
            headers,
            body: serde_json::from_str(&text).unwrap(),
            text,
            connection,
        };
        let answer = {
            let (script, log) = &mut *state.lock().unwrap();
            log.push(received.clone());
            script(log.len() - 1, &received)
        };

        let fields: String = answer
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let mut out = format!(
            "HTTP/1.1 {} X\r\n{fields}transfer-encoding: chunked\r\n\r\n",
            answer.status
        )
        .into_bytes();
        for chunk in answer.chunks.iter().filter(|chunk| !chunk.is_empty()) {
            out.extend_from_slice(
                &[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat(),
            );
        }
        if answer.end == End::Clean {
            out.extend(b"0\r\n\r\n");
        }
        if answer.end != End::Unanswered {
            socket.write_all(&out).await?;
        }
        match answer.end {
            End::Clean => {}
            End::Hangup | End::Unanswered => return Ok(()),
            End::Silence => std::future::pending().await,
        }
    }
}
