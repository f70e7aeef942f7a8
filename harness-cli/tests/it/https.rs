//! The HTTP tool and a model client over TLS, with certificates that these tests make.
//! On Linux, `SSL_CERT_FILE` says which authorities are trusted.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};
use serde_json::json;

use crate::{
    project::Project,
    server::{call, say},
};

const TOKEN: &str = "tok-5b1f0e77c2d94a";

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// Speaks both HTTPS and HTTP on one port, so that only the scheme tells the two apart.
struct Site {
    host: String,
    /// Each request's scheme and path, and `+token` if it held that.
    seen: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn start(name: &str, authority: &CertifiedIssuer<'_, KeyPair>) -> Self {
        let (key, mut params) = (
            KeyPair::generate().unwrap(),
            CertificateParams::new([name.to_owned()]).unwrap(),
        );
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, name);
        let chain = vec![params.signed_by(&key, authority).unwrap().der().clone()];
        let config = ServerConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ));
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = Arc::new(
            config
                .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))
                .unwrap(),
        );
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self {
            host: listener.local_addr().unwrap().to_string(),
            seen: Arc::default(),
        };
        let shared = Self {
            host: site.host.clone(),
            seen: site.seen.clone(),
        };
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|it| drop(shared.accept(it, &config)))
        });
        site
    }

    fn accept(&self, stream: TcpStream, config: &Arc<ServerConfig>) -> io::Result<()> {
        const HANDSHAKE: u8 = 22;
        let mut first = [0];
        stream.peek(&mut first)?;
        match first {
            [HANDSHAKE] => self.serve(
                "https",
                StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream),
            ),
            _ => self.serve("http", stream),
        }
    }

    fn serve(&self, scheme: &str, stream: impl Read + Write) -> io::Result<()> {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head)? > 2 {}
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        stream.read_exact(&mut vec![0; length.unwrap_or(0)])?;
        let Some(path) = head.split(' ').nth(1) else {
            return Ok(());
        };
        self.seen.lock().unwrap().push(format!(
            "{scheme} {path}{}",
            if head.contains(TOKEN) { " +token" } else { "" }
        ));
        let status = if path == "/down" { 302 } else { 200 };
        let body =
            json!({"choices": [{"message": {"content": "a private word"}, "finish_reason": "stop"}]}).to_string();
        let (host, length, stream) = (&self.host, body.len(), stream.get_mut());
        write!(
            stream,
            "HTTP/1.1 {status} -\r\nlocation: http://{host}/plain\r\ncontent-type: application/json\r\n"
        )?;
        write!(
            stream,
            "connection: close\r\ncontent-length: {length}\r\n\r\n{body}"
        )?;
        stream.flush()
    }

    fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

fn trusting(authority: &CertifiedIssuer<'_, KeyPair>) -> Project {
    let mut project = Project::empty();
    project.write("authority.crt", &authority.pem());
    project.env.extend([
        (
            "SSL_CERT_FILE",
            project.path("authority.crt").display().to_string(),
        ),
        ("TOKEN", TOKEN.into()),
    ]);
    project
}

#[test]
fn the_http_tool_sends_a_credential_only_over_tls_that_it_trusts() {
    let ours = authority();
    for (name, signer, url, told, seen) in [
        (
            "127.0.0.1",
            &ours,
            "https://@/a",
            "a private word",
            &["https /a +token"][..],
        ),
        (
            "127.0.0.1",
            &authority(),
            "https://@/a",
            "invalid peer certificate",
            &[],
        ),
        (
            "other.test",
            &ours,
            "https://@/a",
            "not valid for name",
            &[],
        ),
        (
            "127.0.0.1",
            &ours,
            "https://@/down",
            "not followed: it is not encrypted",
            &["https /down +token"],
        ),
        (
            "127.0.0.1",
            &ours,
            "http://@/a",
            "a private word",
            &["http /a"],
        ),
    ] {
        let (site, project) = (Site::start(name, signer), trusting(&ours));
        let http = json!({"hosts": site.host, "credentials": {"url": format!("https://{}/", site.host), "bearer": "${TOKEN}"}});
        project.settings(&format!("http: {http}"));
        project.write("task.yaml", "objective: Look");
        project.server.script([
            call("http_request", json!({"url": url.replace('@', &site.host)})),
            say("Done"),
        ]);
        project.harness("run task.yaml", 3);
        assert!(
            project.server.heard().contains(told),
            "{url}: {}",
            project.server.heard()
        );
        assert_eq!(site.seen(), seen, "{url}");
    }
}

#[test]
fn a_model_gets_its_key_only_over_tls_that_is_trusted() {
    let ours = authority();
    for (signer, code, words, seen) in [
        (
            &ours,
            0,
            "a private word",
            &["https /v1/chat/completions +token"][..],
        ),
        (&authority(), 1, "invalid peer certificate", &[]),
    ] {
        let (site, project) = (Site::start("127.0.0.1", signer), trusting(&ours));
        let url = format!("https://{}/v1", site.host);
        let model = json!({"api": "openai-chat", "name": "scripted", "base_url": url, "api_key_env": "TOKEN"});
        project.write("harness.yaml", &format!("model: {model}"));
        project.harness("ask Hello", code).says(words);
        assert_eq!(site.seen(), seen);
    }
}

#[test]
fn what_is_meant_for_this_machine_goes_through_no_proxy() {
    let (ours, mut project) = (authority(), Project::new("", [say("Done")]));
    let (proxy, site) = (
        Site::start("127.0.0.1", &ours),
        Site::start("127.0.0.1", &ours),
    );
    project
        .env
        .push(("http_proxy", format!("http://{}", proxy.host)));
    let check = json!({"page": format!("http://{}/down", site.host), "status": 302});
    project.write(
        "task.yaml",
        &format!("objective: Look\ndone_when: [{check}]"),
    );
    project.harness("run task.yaml", 3).says("answers 302");
    assert!(proxy.seen().is_empty() && site.seen().contains(&"http /down".into()));
}
