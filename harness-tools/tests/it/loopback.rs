//! A small HTTP server on a loopback port of its own, which keeps what it was sent.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

pub enum Answer {
    Bytes(Vec<u8>),
    HangUp,
    Never,
}

pub fn answer(status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Answer {
    let headers: String = headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    let length = body.as_ref().len();
    let head = format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n"
    );
    Answer::Bytes([head.as_bytes(), body.as_ref()].concat())
}

pub struct Loopback {
    pub host: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Loopback {
    pub async fn start(respond: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self {
            host: listener.local_addr().unwrap().to_string(),
            seen: Arc::default(),
        };
        let (respond, log) = (Arc::new(respond), server.seen.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (mut stream, respond, log) =
                    (BufReader::new(stream), respond.clone(), log.clone());
                tokio::spawn(async move {
                    let seen = read(&mut stream).await?;
                    log.lock().unwrap().push(seen.clone());
                    match respond(&seen) {
                        Answer::Bytes(bytes) => stream.write_all(&bytes).await.ok(),
                        Answer::HangUp => None,
                        Answer::Never => std::future::pending().await,
                    }
                });
            }
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

async fn read(stream: &mut BufReader<TcpStream>) -> Option<Seen> {
    let mut lines = (&mut *stream).lines();
    let first = lines.next_line().await.ok()??;
    let mut words = first.split(' ').map(String::from);
    let mut seen = Seen {
        method: words.next()?,
        path: words.next()?,
        ..Seen::default()
    };
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
        seen.headers.insert(name.to_lowercase(), value.into());
    }
    let length = seen
        .headers
        .get("content-length")
        .map_or(0, |length| length.parse().unwrap());
    stream
        .take(length)
        .read_to_string(&mut seen.body)
        .await
        .ok()?;
    Some(seen)
}

/// A port that this test holds, and on which nothing listens.
pub fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let host = socket.local_addr().unwrap().to_string();
    (socket, host)
}
