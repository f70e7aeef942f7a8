//! The HTTP proxy through which the model's commands reach the allowed hosts. It listens on the sandbox's loopback.

use std::{
    collections::BTreeSet,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use harness_core::{
    Context, Decision,
    text::{printable, shorten},
};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use reqwest::Url;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpSocket, TcpStream},
    task::{AbortHandle, JoinSet},
    time::timeout,
};

use crate::{
    http::{
        hosts::{Hosts, host_of, public_addresses},
        parse_url, target,
    },
    shell::{environment::Environment, session::holder::Holder},
};

const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_HEADERS: usize = 128;
/// Further connections wait, so that a command cannot use up the harness's descriptors.
const MAX_CONNECTIONS: usize = 128;
const MAX_NOTES: usize = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Its connections close when it is dropped.
pub(super) struct Proxy {
    address: SocketAddr,
    gate: Arc<Gate>,
    task: AbortHandle,
}

struct Gate {
    hosts: Hosts,
    /// The machine's own proxy settings.
    upstream: Matcher,
    cx: Context,
    refusals: Mutex<BTreeSet<String>>,
}

impl Proxy {
    pub(super) fn start(holder: &Holder, hosts: &[String], cx: &Context) -> io::Result<Self> {
        let socket = TcpSocket::from_std_stream(holder.socket()?.into());
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(1024)?;
        let gate = Arc::new(Gate {
            hosts: Hosts::new(hosts).map_err(io::Error::other)?,
            upstream: Matcher::from_env(),
            cx: cx.clone(),
            refusals: Mutex::default(),
        });
        Ok(Self {
            address: listener.local_addr()?,
            task: tokio::spawn(accept(listener, gate.clone())).abort_handle(),
            gate,
        })
    }

    /// Points a command's programs at the proxy.
    pub(super) fn announce(&self, environment: &mut Environment) {
        let url = format!("http://{}", self.address);
        let own = "localhost,127.0.0.1,::1";
        for (name, value) in [
            ("http_proxy", &*url),
            ("https_proxy", &url),
            ("no_proxy", own),
        ] {
            environment.insert(name.into(), value.into());
            environment.insert(name.to_uppercase().into(), value.into());
        }
        environment.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    }

    /// Why connections have been refused since the last look. Few programs show a proxy's answer.
    pub(super) fn refusals(&self) -> BTreeSet<String> {
        std::mem::take(
            &mut self
                .gate
                .refusals
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, gate: Arc<Gate>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(gate.clone().serve(BufReader::new(client)));
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
    }
}

impl Gate {
    /// A connection leads to the host of its first request, whatever else is sent on it.
    async fn serve(self: Arc<Self>, mut client: BufReader<TcpStream>) -> io::Result<()> {
        let head = read_head(&mut client).await?;
        let opened = async {
            let (url, forwarded) =
                parse(&head).ok_or("The proxy takes only CONNECT and http:// requests.")?;
            Ok::<_, String>((self.open(&url).await?, forwarded))
        };
        match opened.await {
            Ok((mut server, forwarded)) => {
                match forwarded {
                    Some(request) => server.write_all(&request).await?,
                    None => {
                        client
                            .write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")
                            .await?
                    }
                }
                copy_bidirectional(&mut client, &mut server).await.map(drop)
            }
            Err(why) => {
                let why = printable(&shorten(&self.cx.mask(&why), 500)).to_string();
                let reply = format!("HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n{why}\n");
                self.note(why);
                client.write_all(reply.as_bytes()).await
            }
        }
    }

    fn note(&self, refusal: String) {
        let mut refusals = self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
        if refusals.len() < MAX_NOTES {
            refusals.insert(refusal);
        }
    }

    async fn open(&self, url: &Url) -> Result<BufReader<TcpStream>, String> {
        let name = url.authority();
        if self.hosts.check(url).is_err() {
            return Err(format!(
                "`{name}` cannot be reached. The setting `sandbox.hosts` allows only {}.",
                self.hosts
            ));
        }
        match self.cx.judge(&target(url)) {
            Decision::Allow | Decision::Abstain => {}
            Decision::Deny(why) => return Err(format!("`{name}` cannot be reached: {why}")),
            _ => {
                return Err(format!(
                    "`{name}` needs approval, for which a command cannot wait."
                ));
            }
        }
        timeout(CONNECT_TIMEOUT, self.connect(url))
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .map_err(|error| format!("`{name}` is allowed, but could not be reached: {error}"))
    }

    async fn connect(&self, url: &Url) -> io::Result<BufReader<TcpStream>> {
        let port = url.port_or_known_default().unwrap_or_default();
        let name = host_of(url).trim_matches(['[', ']']);
        let upstream = url
            .as_str()
            .parse()
            .ok()
            .and_then(|uri| self.upstream.intercept(&uri));
        let server = match upstream {
            // Another proxy would look the name up itself, out of reach of the check on its address.
            _ if !self.hosts.names(url) => {
                let addresses = public_addresses(name, port).await?;
                if addresses.is_empty() {
                    return Err(io::Error::other(
                        "its address is private, so `sandbox.hosts` must name it in full",
                    ));
                }
                TcpStream::connect(&*addresses).await?
            }
            Some(upstream) if !harness_core::document::is_loopback(url.host_str()) => {
                return tunnel(&upstream, &format!("{}:{port}", host_of(url))).await;
            }
            _ => TcpStream::connect((name, port)).await?,
        };
        Ok(BufReader::new(server))
    }
}

/// Even plain HTTP is tunnelled, or the command could send the machine's proxy further requests for other hosts.
async fn tunnel(upstream: &Intercept, authority: &str) -> io::Result<BufReader<TcpStream>> {
    let uri = upstream.uri();
    let host = uri.host().filter(|_| uri.scheme_str() == Some("http"));
    let host = host.ok_or_else(|| io::Error::other("the machine's proxy is not an http:// one"))?;
    let server =
        TcpStream::connect((host.trim_matches(['[', ']']), uri.port_u16().unwrap_or(80))).await?;
    let mut server = BufReader::new(server);
    let mut request = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n");
    if let Some(login) = upstream.basic_auth().and_then(|login| login.to_str().ok()) {
        request += &format!("Proxy-Authorization: {login}\r\n");
    }
    server
        .write_all(format!("{request}\r\n").as_bytes())
        .await?;
    let head = read_head(&mut server).await?;
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut reply = httparse::Response::new(&mut headers);
    reply.parse(&head).map_err(io::Error::other)?;
    match reply.code.unwrap_or_default() {
        200..300 => Ok(server),
        code => Err(io::Error::other(format!(
            "the machine's proxy answered {code}"
        ))),
    }
}

/// Reads up to the empty line, the end, or the limit.
async fn read_head(stream: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let mut limited = stream.take(MAX_HEAD_BYTES);
    let mut head = Vec::new();
    while limited.read_until(b'\n', &mut head).await? > "\r\n".len() {}
    Ok(head)
}

/// Where a request leads, and its head as a server expects it. A CONNECT has none.
fn parse(head: &[u8]) -> Option<(Url, Option<Vec<u8>>)> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    request
        .parse(head)
        .ok()
        .filter(|status| status.is_complete())?;
    let method = request.method?;
    let path = request.path?;
    if method == "CONNECT" {
        let scheme = if path.ends_with(":80") {
            "http"
        } else {
            "https"
        };
        return Some((parse_url(&format!("{scheme}://{path}")).ok()?, None));
    }
    let url = parse_url(path).ok().filter(|url| url.scheme() == "http")?;
    let query = url
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    let line = format!("{method} {}{query} HTTP/1.{}", url.path(), request.version?);
    let mut forwarded = format!(
        "{line}\r\nHost: {}\r\nConnection: close\r\n",
        url.authority()
    )
    .into_bytes();
    let ours = [
        "host",
        "connection",
        "proxy-connection",
        "proxy-authorization",
    ];
    for header in request.headers.iter() {
        if !ours
            .iter()
            .any(|name| header.name.eq_ignore_ascii_case(name))
        {
            forwarded.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    forwarded.extend(b"\r\n");
    Some((url, Some(forwarded)))
}

#[cfg(test)]
mod tests {
    use harness_core::testing::{Kit, builder};

    use super::*;

    async fn gate(host: &str, upstream: Matcher) -> Gate {
        Gate {
            hosts: Hosts::new([host]).unwrap(),
            upstream,
            cx: Kit::new(builder()).await.context(),
            refusals: Mutex::default(),
        }
    }

    #[tokio::test]
    async fn a_wildcard_does_not_lead_to_this_machine() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://localhost:{}", listener.local_addr().unwrap().port());
        let gate = gate("*", Matcher::builder().build_lossy()).await;
        let refused = gate.connect(&parse_url(&url).unwrap()).await.unwrap_err();
        assert!(refused.to_string().contains("private"), "{refused}");
    }

    #[tokio::test]
    async fn the_machines_own_proxy_is_used_with_its_login() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let upstream = format!("http://user:pw@{}", listener.local_addr().unwrap());
        let gate = gate(
            "registry.invalid",
            Matcher::builder().all(upstream).build_lossy(),
        )
        .await;
        let url = parse_url("http://registry.invalid/a").unwrap();
        let answer = async {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let head = read_head(&mut stream).await.unwrap();
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            String::from_utf8(head).unwrap()
        };
        let (opened, head) = tokio::join!(gate.open(&url), answer);
        opened.unwrap();
        assert!(head.starts_with("CONNECT registry.invalid:80 "), "{head}");
        assert!(
            head.contains("Proxy-Authorization: Basic dXNlcjpwdw=="),
            "{head}"
        );
    }
}
