//! An HTTP server on loopback, through which a target hands its input to a real client.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
};

use parking_lot::Mutex;

#[derive(Clone)]
pub struct Response {
    pub status: u16,
    /// Lines that each end with CRLF.
    headers: String,
    body: String,
}

impl Response {
    pub fn new(media_type: &str, body: impl ToString) -> Self {
        Self {
            status: 200,
            headers: String::new(),
            body: body.to_string(),
        }
        .header("content-type", media_type)
    }

    /// Adds a header, without the characters that no header can hold.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {}\r\n", value.replace(char::is_control, ""));
        self
    }
}

/// Takes a request's path and body.
type Handler = Box<dyn FnMut(&str, &str) -> Response + Send>;

pub struct Server {
    /// Such as `127.0.0.1:4000`.
    pub host: String,
    handler: Arc<Mutex<Handler>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let handler =
            Arc::new(Mutex::new(
                Box::new(|_: &str, _: &str| Response::new("text/plain", "")) as Handler,
            ));
        let shared = handler.clone();
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|stream| drop(serve(&stream, &shared)))
        });
        Self { host, handler }
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.host)
    }

    pub fn handle(&self, handler: impl FnMut(&str, &str) -> Response + Send + 'static) {
        *self.handler.lock() = Box::new(handler);
    }

    /// Gives this response to every request from now on.
    pub fn answer(&self, response: Response) {
        self.handle(move |_, _| response.clone());
    }
}

fn serve(mut stream: &TcpStream, handler: &Mutex<Handler>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while reader.read_line(&mut head)? > 2 {}
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let request = io::read_to_string(reader.take(length.unwrap_or(0)))?;
    let Response {
        status,
        headers,
        body,
    } = handler.lock()(head.split(' ').nth(1).unwrap_or_default(), &request);
    let length = body.len();
    let response = format!(
        "HTTP/1.1 {status} -\r\n{headers}connection: close\r\ncontent-length: {length}\r\n\r\n{body}"
    );
    stream.write_all(response.as_bytes())
}
