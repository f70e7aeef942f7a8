//! The CPU time of one step through the engine and a real client, against a server on loopback.
//!
//! The run has a thread to itself, so that thread's clock holds its work, system calls included, and not the server's.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use harness_core::{Harness, Limits, Risk, Value, json, tool};
use harness_models::Client;

const MARKS: [usize; 3] = [10, 100, 1000];
const RUNS: usize = 5;

#[cfg(unix)]
fn cpu() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[cfg(not(unix))]
fn cpu() -> Duration {
    unimplemented!("this benchmark needs a thread's CPU clock")
}

/// Answers each request with a call, and notes its size.
fn serve(socket: TcpStream, sizes: &Mutex<Vec<u64>>) -> io::Result<()> {
    let mut socket = BufReader::with_capacity(1 << 16, socket);
    loop {
        let lines = socket.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let Some(size) = lines.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last() else {
            break;
        };
        io::copy(&mut socket.by_ref().take(size), &mut io::sink())?;
        let step = sizes.lock().unwrap().len();
        sizes.lock().unwrap().push(size);
        let call = json!({"index": 0, "id": "a", "function": {"name": "read", "arguments": json!({"page": step}).to_string()}});
        let event = json!({
            "choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}],
            "usage": {"prompt_tokens": size / 4, "completion_tokens": 20},
        });
        let body = format!("data: {event}\n\ndata: [DONE]\n\n");
        socket
            .get_mut()
            .write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (url, sizes) = (format!("http://{}/v1", listener.local_addr()?), Arc::new(Mutex::new(Vec::new())));
    let noted = sizes.clone();
    thread::spawn(move || listener.incoming().try_for_each(|socket| serve(socket?, &noted)));

    let client = Client::new("vllm:bench")?.base_url(url).context_window(u32::MAX);
    let mut samples = MARKS.map(|_| Vec::new());
    for _ in 0..RUNS {
        let clock = Arc::new(Mutex::new(Vec::new()));
        let ticks = clock.clone();
        let read = tool("read", "Reads a page", move |page: serde_json::Map<String, Value>| {
            ticks.lock().unwrap().push(cpu());
            async move { format!("{:-<1000}", page["page"].to_string()) }
        });
        let builder = Harness::builder(client.clone()).tool(read.risk(Risk::Read)).limits(Limits::none().steps(1005));
        builder.build()?.run("Read every page").await?;
        let clock = clock.lock().unwrap();
        for (mark, samples) in MARKS.iter().zip(&mut samples) {
            samples.extend(clock[mark - 6..mark + 5].windows(2).map(|pair| pair[1] - pair[0]));
        }
    }
    println!("step  request  median CPU");
    for (mark, samples) in MARKS.iter().zip(&mut samples) {
        samples.sort();
        let (size, median) = (sizes.lock().unwrap()[mark - 1] / 1000, samples[samples.len() / 2].as_micros());
        println!("{mark:>4} {size:>5} KB {median:>8} µs");
    }
    Ok(())
}
