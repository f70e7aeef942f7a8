//! Which hosts may be reached, by name and by the address that the name leads to.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use reqwest::{
    Url,
    dns::{Addrs, Name, Resolve, Resolving},
};

#[derive(Clone, Debug)]
pub(crate) struct Hosts(Arc<[Pattern]>);

#[derive(Debug)]
struct Pattern {
    written: String,
    /// The whole name, or for a wildcard how a name must end.
    name: String,
    wildcard: bool,
    port: Option<u16>,
}

/// An `http` or `https` address with no password in it.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("the URL must be whole, and begin with https:// or http://")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("the URL may not hold a user name or a password".into());
    }
    Ok(url)
}

pub(crate) fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

fn address_of(url: &Url) -> Option<IpAddr> {
    host_of(url).trim_matches(['[', ']']).parse().ok()
}

impl Pattern {
    fn parse(written: &str) -> Result<Self, String> {
        let written = written.trim();
        let wrong = || {
            format!(
                "`{written}` is not a host; write it like example.com, *.example.com or localhost:8080"
            )
        };
        if written == "*" {
            return Ok(Self {
                written: written.into(),
                name: String::new(),
                wildcard: true,
                port: None,
            });
        }
        let (dot, host) = written
            .strip_prefix("*.")
            .map_or(("", written), |host| (".", host));
        if host.contains(['/', '\\', '*', '?', '#']) {
            return Err(wrong());
        }
        let url = parse_url(&format!("http://{host}")).map_err(|_| wrong())?;
        let port = host
            .rsplit_once(':')
            .and_then(|(_, port)| port.parse().ok());
        Ok(Self {
            written: written.into(),
            name: format!("{dot}{}", host_of(&url)),
            wildcard: !dot.is_empty(),
            port,
        })
    }

    fn covers(&self, url: &Url) -> bool {
        let named = match self.wildcard {
            true => host_of(url).ends_with(&self.name) && address_of(url).is_none_or(is_public),
            false => host_of(url) == self.name,
        };
        named
            && self.port.map_or(url.port().is_none(), |port| {
                url.port_or_known_default() == Some(port)
            })
    }
}

impl Hosts {
    pub(crate) fn new(hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, String> {
        let patterns = hosts
            .into_iter()
            .map(|host| Pattern::parse(host.as_ref()))
            .collect::<Result<Arc<[_]>, _>>()?;
        if patterns.is_empty() {
            Err("name at least one host".into())
        } else {
            Ok(Self(patterns))
        }
    }

    pub(crate) fn check(&self, url: &Url) -> Result<(), String> {
        if self.0.iter().any(|pattern| pattern.covers(url)) {
            return Ok(());
        }
        Err(format!(
            "`{}` is not an allowed host (`http.hosts` allows: {self})",
            url.authority()
        ))
    }

    /// Whether the application named this very host and port, and so may mean a private address.
    pub(crate) fn names(&self, url: &Url) -> bool {
        self.0
            .iter()
            .any(|pattern| !pattern.wildcard && pattern.covers(url))
    }
}

impl std::fmt::Display for Hosts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(
            &self
                .0
                .iter()
                .map(|pattern| &*pattern.written)
                .collect::<Vec<_>>()
                .join(", "),
        )
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let reserved = matches!(
                v4.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(reserved || v4.is_private() || v4.is_loopback() || v4.is_link_local())
        }
        // NAT64 carries an IPv4 address in the last four bytes, and 6to4 (2002::/16) may lead anywhere.
        IpAddr::V6(v6) => match v6.octets() {
            [0, 0x64, 0xff, 0x9b, 0, 0, .., a, b, c, d] => is_public([a, b, c, d].into()),
            [first, second, ..] => first & 0xe0 == 0x20 && [first, second] != [0x20, 2],
        },
    }
}

/// The addresses of a name, less those of this machine and its own network.
pub(crate) async fn public_addresses(name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let found = tokio::net::lookup_host((name, port)).await?;
    Ok(found.filter(|address| is_public(address.ip())).collect())
}

/// Gives a connection public addresses only. The check is on the very addresses that are then used.
pub(crate) struct PublicOnly;

/// A name that leads to this machine or its own network.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` leads to a private address, so `http.hosts` must name it in full, with no wildcard")]
pub(crate) struct Private(String);

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = public_addresses(name.as_str(), 0).await?;
            if found.is_empty() {
                return Err(Private(name.as_str().into()).into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_its_hosts_and_no_look_alike() {
        for (pattern, url, covered) in [
            ("Example.com", "https://EXAMPLE.com./a", true),
            ("example.com", "https://example.com:8443/", false),
            ("example.com", "https://www.example.com/", false),
            ("example.com:443", "https://example.com/", true),
            ("example.com:443", "http://example.com/", false),
            ("*.example.com", "https://a.b.example.com/", true),
            ("*.example.com", "https://badexample.com/", false),
            ("*.example.com", "https://example.com.test/", false),
            ("bücher.example", "https://xn--bcher-kva.example/", true),
            ("[::1]:81", "http://[0:0:0:0:0:0:0:1]:81/", true),
            ("*", "https://example.com/", true),
            ("*", "http://203.0.113.9/", true),
            ("*", "http://10.0.0.1/", false),
            ("*", "http://2130706433/", false),
            ("*", "http://[::ffff:192.168.0.1]/", false),
            ("*", "http://[fd00::1]/", false),
            ("*", "http://[64:ff9b::10.0.0.1]/", false),
        ] {
            assert_eq!(
                Pattern::parse(pattern)
                    .unwrap()
                    .covers(&parse_url(url).unwrap()),
                covered,
                "{pattern} {url}"
            );
        }
    }

    #[tokio::test]
    async fn a_name_that_leads_to_this_machine_gets_no_address() {
        let refused = PublicOnly
            .resolve("localhost".parse().unwrap())
            .await
            .err()
            .unwrap();
        assert!(refused.is::<Private>());
    }
}
