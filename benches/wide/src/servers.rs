//! The scripted servers. Each is this program run again, so that its work is not taken for the harness's.

use std::{
    fs,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use harness_core::{Value, json};

use crate::story::Outcome;

pub const MODEL: &str = "--serve-model";
pub const MCP: &str = "--serve-mcp";

/// A long event arrives in pieces of a packet's size.
const PACKET: usize = 1400;

/// Answers each `POST` with the next of the replies that were queued, and a `GET` with the project's `page.html`.
pub struct Server {
    pub url: String,
    process: Child,
    replies: PathBuf,
    queued: usize,
}

impl Server {
    /// Stands for the server's address in a criterion.
    pub const URL: &str = "$SERVER";

    pub fn start(place: &Path) -> Outcome<Self> {
        let replies = place.join("replies");
        fs::create_dir(&replies)?;
        let mut process = Command::new(std::env::current_exe()?)
            .arg(MODEL)
            .arg(place)
            .stdout(Stdio::piped())
            .spawn()?;
        let url = process
            .stdout
            .take()
            .and_then(|said| BufReader::new(said).lines().next());
        Ok(Self {
            url: url.ok_or("the server did not start")??,
            process,
            replies,
            queued: 0,
        })
    }

    pub fn queue(&mut self, replies: impl Iterator<Item = Vec<Value>>) -> io::Result<()> {
        for events in replies {
            let body: String = events
                .iter()
                .map(|event| format!("data: {event}\n\n"))
                .collect();
            fs::write(self.replies.join(self.queued.to_string()), body)?;
            self.queued += 1;
        }
        Ok(())
    }

    pub fn is_idle(&self) -> io::Result<bool> {
        Ok(fs::read_dir(&self.replies)?.next().is_none())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub fn model(place: &Path) -> Outcome {
    let (listener, mut served) = (TcpListener::bind("127.0.0.1:0")?, 0);
    println!("http://{}/v1", listener.local_addr()?);
    for socket in listener.incoming() {
        // The client reports whatever went wrong.
        let _ = answer(&socket?, place, &mut served);
    }
    Ok(())
}

fn answer(socket: &TcpStream, place: &Path, served: &mut usize) -> io::Result<()> {
    let mut request = BufReader::with_capacity(1 << 16, socket);
    let head = request
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    let (status, body) = match head
        .filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
        .last()
    {
        None => ("200 OK", fs::read(place.join("project/page.html"))?),
        Some(size) => {
            io::copy(&mut request.take(size), &mut io::sink())?;
            let file = place.join("replies").join(served.to_string());
            let reply = fs::read(&file).and_then(|reply| fs::remove_file(file).map(|()| reply));
            *served += usize::from(reply.is_ok());
            reply.map_or(("400 Bad Request", "the script is over".into()), |reply| {
                ("200 OK", reply)
            })
        }
    };
    let mut out = BufWriter::with_capacity(1 << 16, socket);
    write!(
        out,
        "HTTP/1.1 {status}\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n"
    )?;
    for piece in body.chunks(PACKET).chain([&[][..]]) {
        write!(out, "{:x}\r\n", piece.len())?;
        out.write_all(piece)?;
        out.write_all(b"\r\n")?;
    }
    out.flush()
}

/// An MCP server over stdio with this many tools, each of which says that it was called.
pub fn mcp(tools: usize) -> Outcome {
    let tool = |at: usize| {
        let (id, note) = (
            json!({"type": "integer", "minimum": at}),
            json!({"type": "string", "maxLength": 200}),
        );
        json!({
            "name": format!("orders_{at}"),
            "description": format!("Looks an order up in region {at}, with its invoice and its payments."),
            "inputSchema": {"type": "object", "properties": {"id": id, "note": note}, "required": ["id"]},
            "annotations": {"readOnlyHint": true},
        })
    };
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let (Some(id), params) = (request.get("id"), &request["params"]) else {
            continue;
        };
        let (field, answer) = match request["method"].as_str().unwrap_or_default() {
            "initialize" => {
                let info = json!({"name": "shop", "version": "1"});
                (
                    "result",
                    json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}),
                )
            }
            "tools/list" => (
                "result",
                json!({"tools": Value::from_iter((0..tools).map(tool))}),
            ),
            "tools/call" => {
                let text = format!("served order {}", params["arguments"]["id"]);
                (
                    "result",
                    json!({"content": [{"type": "text", "text": text}]}),
                )
            }
            _ => (
                "error",
                json!({"code": -32601, "message": "no such method"}),
            ),
        };
        println!("{}", json!({"jsonrpc": "2.0", "id": id, field: answer}));
    }
    Ok(())
}
