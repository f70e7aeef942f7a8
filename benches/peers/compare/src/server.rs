//! A scripted Chat Completions server on loopback. It runs in this process, so no contender is charged for it.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

/// Starts a server whose conversations end after `steps` calls, and gives its base URL.
pub fn start(steps: usize) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|socket| drop(serve(socket, steps)))
    });
    Ok(url)
}

fn serve(socket: TcpStream, steps: usize) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    loop {
        let lines = socket
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let sizes = lines.filter_map(|line| {
            line.to_lowercase()
                .strip_prefix("content-length: ")?
                .parse()
                .ok()
        });
        let Some(size) = sizes.last() else {
            return Ok(());
        };
        let mut request = String::with_capacity(size);
        socket
            .by_ref()
            .take(size as u64)
            .read_to_string(&mut request)?;
        let (kind, body) = reply(&request, steps);
        let response = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        socket.get_mut().write_all(response.as_bytes())?;
    }
}

fn reply(request: &str, steps: usize) -> (&'static str, String) {
    // The step is read from the request, so a client that left out part of its history would make too many calls.
    let step = request.matches(r#""tool_call_id""#).count();
    assert!(request.len() > step * 1024, "every result is sent whole");
    let (message, finish) = if step < steps {
        let function = format!(r#"{{"name":"lookup","arguments":"{{\"id\":{step}}}"}}"#);
        let call =
            format!(r#"{{"index":0,"id":"call_{step}","type":"function","function":{function}}}"#);
        (format!(r#""tool_calls":[{call}]"#), "tool_calls")
    } else {
        (r#""content":"Done.""#.into(), "stop")
    };
    let input = request.len() / 4;
    let usage = format!(
        r#"{{"prompt_tokens":{input},"completion_tokens":20,"total_tokens":{}}}"#,
        input + 20
    );
    let completion = |object, field| {
        let choice = format!(
            r#"{{"index":0,"{field}":{{"role":"assistant",{message}}},"finish_reason":"{finish}"}}"#
        );
        format!(
            r#"{{"id":"r{step}","object":"{object}","created":0,"model":"bench","choices":[{choice}],"usage":{usage}}}"#
        )
    };
    if request.contains(r#""stream":true"#) {
        (
            "text/event-stream",
            format!(
                "data: {}\n\ndata: [DONE]\n\n",
                completion("chat.completion.chunk", "delta")
            ),
        )
    } else {
        ("application/json", completion("chat.completion", "message"))
    }
}
