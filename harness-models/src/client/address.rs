//! The server's address, from the environment variable that the provider's own SDK obeys.

use reqwest::Url;

use crate::{provider::Provider, vendor::Vendor};

/// The variable's name and the base URL that it stands for, if it is set.
///
/// A value that is not a URL is returned as it is, so that validation refuses it. Falling back to the vendor's host
/// would send a gateway's key there.
pub(super) fn from_environment(provider: &Provider) -> Option<(&'static str, String)> {
    // The second item is the part of the path that the SDK adds itself.
    let (variable, version) = match provider.vendor {
        Vendor::OpenAi => ("OPENAI_BASE_URL", ""),
        Vendor::Anthropic => ("ANTHROPIC_BASE_URL", "/v1"),
        Vendor::Google => ("GOOGLE_GEMINI_BASE_URL", "/v1beta"),
        Vendor::Groq => ("GROQ_BASE_URL", "/openai/v1"),
        _ if provider.name == "ollama" => ("OLLAMA_HOST", "/v1"),
        _ => return None,
    };
    let value = std::env::var_os(variable)?;
    let value = value.to_string_lossy();
    let value = Some(value.trim()).filter(|value| !value.is_empty())?;
    let url = if provider.name == "ollama" {
        ollama_url(value)
    } else {
        Url::parse(value).ok()
    };
    let Some(mut url) = url else {
        return Some((variable, value.into()));
    };
    let path = url.path().trim_end_matches('/');
    url.set_path(&format!(
        "{}{version}",
        path.strip_suffix(version).unwrap_or(path)
    ));
    Some((variable, url.into()))
}

/// `OLLAMA_HOST` may leave out the scheme, the host or the port. The server reads it too, as the address to listen on.
fn ollama_url(value: &str) -> Option<Url> {
    let mut url = if value.contains("://") {
        Url::parse(value).ok()?
    } else {
        let (host, path) = value.split_once('/').unwrap_or((value, ""));
        let has_port = host.contains(':') && !host.ends_with(']');
        let port = if has_port { "" } else { ":11434" };
        let local = if host.starts_with(':') {
            "127.0.0.1"
        } else {
            ""
        };
        Url::parse(&format!("http://{local}{host}{port}/{path}")).ok()?
    };
    if matches!(url.host_str(), Some("0.0.0.0" | "[::]")) {
        url.set_host(Some("127.0.0.1")).ok()?;
    }
    Some(url)
}

#[test]
fn an_ollama_host_is_completed_with_its_usual_scheme_and_port() {
    for (value, url) in [
        ("gpu.example", "http://gpu.example:11434/"),
        ("gpu.example:80/ollama", "http://gpu.example/ollama"),
        ("https://gpu.example", "https://gpu.example/"),
        (":9000", "http://127.0.0.1:9000/"),
        ("0.0.0.0", "http://127.0.0.1:11434/"),
        ("[::1]", "http://[::1]:11434/"),
    ] {
        assert_eq!(ollama_url(value).unwrap().as_str(), url);
    }
}
