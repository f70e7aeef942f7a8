//! "The page is published": what its address really serves.

mod html;

use std::time::Duration;

use harness_core::{
    TimeSpan,
    document::{is_loopback, one_or_many},
    error::causes,
    verify::{Candidate, Plan, Rung},
};
use html::{
    Finding, description, heading, parse, select, selector, shortcodes, shown_text, spaced,
    structured_data,
};
use reqwest::{Client, Url, header, redirect::Policy};
use scraper::{Html, Node, node::Element};
use serde::Deserialize;

use crate::{
    evidence::{re, verdict},
    halt::{CheckResult, Halt, blocking, require},
    selector::bare_words,
    verifier::{Options, plan, verifier},
};

const MAX_BYTES: usize = 8 << 20;

/// The kind `page`: an address, fetched now, answers 200 with exactly one H1, a description, valid JSON-LD
/// and no unrendered shortcode. It needs the `web` feature.
///
/// ```yaml
/// - page: https://example.com/spring-sale
///   contains: Spring sale
///   select: [nav a.cart]
///   skip: [structured_data]
/// ```
///
/// ```no_run
/// # #[tokio::main] async fn main() {
/// use harness_verify::{Outcome, Page, testing::verify};
///
/// verify(Page, ("page", "https://example.com/spring-sale")).await.assert(Outcome::Pass);
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Page;

#[derive(Deserialize)]
struct Args {
    page: String,
    status: Option<u16>,
    #[serde(default, deserialize_with = "one_or_many")]
    contains: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    select: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    absent: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    skip: Vec<Rule>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rule {
    H1,
    Description,
    StructuredData,
    Shortcodes,
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        self.url()?;
        self.select
            .iter()
            .chain(&self.absent)
            .try_for_each(|css| selector(css).map(drop))?;
        Ok(plan(
            Rung::Integration,
            self.rung,
            self.timeout.or(Some(TimeSpan(Duration::from_secs(60)))),
        ))
    }
}

verifier!(Page);

impl Page {
    async fn evaluate(&self, args: Args, _: &Candidate) -> CheckResult {
        let url = args.url().map_err(Halt::Inconclusive)?;
        let unreachable = |error: reqwest::Error| {
            Halt::Inconclusive(format!(
                "{} could not be fetched: {}",
                args.page,
                causes(&error).last().unwrap_or(&error)
            ))
        };
        let wanted = args.status.unwrap_or(200);
        // A site may move a page, but may not send the check to another machine or port.
        let site = |url: &Url| {
            (
                url.host_str()
                    .map(|host| host.trim_start_matches("www.").to_owned()),
                url.port(),
            )
        };
        let home = site(&url);
        let follow = !(300..400).contains(&wanted);
        let redirects = Policy::custom(move |attempt| {
            match follow && attempt.previous().len() <= 10 && site(attempt.url()) == home {
                true => attempt.follow(),
                false => attempt.stop(),
            }
        });
        let client = Client::builder()
            .redirect(redirects)
            .user_agent(concat!("harness-verify/", env!("CARGO_PKG_VERSION")));
        let client = if is_loopback(url.host_str()) {
            client.no_proxy()
        } else {
            client
        };
        let client = client
            .connect_timeout(Duration::from_secs(15))
            .build()
            .map_err(unreachable)?;
        let mut response = client
            .get(url.clone())
            .header(header::CACHE_CONTROL, "no-cache")
            .send()
            .await
            .map_err(unreachable)?;
        let status = response.status();
        if status != wanted {
            let to = response
                .headers()
                .get(header::LOCATION)
                .and_then(|to| to.to_str().ok());
            let said = format!(
                "{} answers {status}{}, not {wanted}",
                args.page,
                to.map(|to| format!(" (to {to})")).unwrap_or_default()
            );
            return Err(if matches!(status.as_u16(), 429 | 502..=504) {
                Halt::Inconclusive(said)
            } else {
                Halt::Fail(said)
            });
        }
        // An unpublished page often redirects to the front page or a login, which would pass in its place.
        let keeps_query = url
            .query_pairs()
            .all(|pair| response.url().query_pairs().any(|kept| kept == pair));
        if response.url().path().trim_end_matches('/') != url.path().trim_end_matches('/')
            || !keeps_query
        {
            return Err(Halt::Fail(format!(
                "{} redirects to another page, {}",
                args.page,
                response.url()
            )));
        }
        let kind = response
            .headers()
            .get(header::CONTENT_TYPE)
            .and_then(|kind| kind.to_str().ok())
            .unwrap_or_default();
        let charset = re!(r#"(?i)charset="?([\w-]+)"#)
            .captures(kind)
            .and_then(|c| encoding_rs::Encoding::for_label(c[1].as_bytes()));
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend(chunk);
            require(
                body.len() <= MAX_BYTES,
                "the page is larger than the limit of 8 MiB",
            )
            .map_err(Halt::Inconclusive)?;
        }
        blocking(move || {
            let page = parse(&charset.unwrap_or(encoding_rs::UTF_8).decode(&body).0)
                .map_err(Halt::Inconclusive)?;
            let (held, problems): (Vec<_>, Vec<_>) =
                args.findings(&page).into_iter().partition(Result::is_ok);
            let held: Vec<_> = [format!("{} answers {wanted}", args.page)]
                .into_iter()
                .chain(held.into_iter().flatten())
                .collect();
            Ok(verdict(
                problems.into_iter().filter_map(Result::err),
                held.join(", "),
            ))
        })
        .await
    }
}

impl Args {
    fn url(&self) -> Result<Url, String> {
        let url = Url::parse(&self.page)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| {
            format!(
                "`{}` is not an address that starts with http:// or https://",
                self.page
            )
        })
    }

    fn findings(&self, page: &Html) -> Vec<Finding> {
        let rules = [
            (Rule::H1, heading as fn(&Html) -> Finding),
            (Rule::Description, description),
            (Rule::StructuredData, structured_data),
            (Rule::Shortcodes, shortcodes),
        ];
        // A page that is meant to be gone or moved need not be a good page.
        let rules = rules.iter().filter(|(rule, _)| {
            self.status.is_none_or(|status| status == 200) && !self.skip.contains(rule)
        });
        let mut findings: Vec<_> = rules.map(|(_, check)| check(page)).collect();
        let text = shown_text(page.root_element(), &[]);
        findings.extend(
            self.contains
                .iter()
                .map(|words| match text.contains(&spaced(words)) {
                    true => Ok(format!("says {words:?}")),
                    false => Err(format!("the page does not say {words:?}")),
                }),
        );
        for (css, wanted) in self
            .select
            .iter()
            .map(|css| (css, true))
            .chain(self.absent.iter().map(|css| (css, false)))
        {
            findings.push(
                select(page, css).and_then(|found| match (found.len(), wanted) {
                    (0, true) => Err(format!("nothing on the page matches `{css}`")),
                    (n @ 1.., false) => {
                        Err(format!("`{css}` must be absent, and the page has {n}"))
                    }
                    (n, _) => Ok(format!("has {n} of `{css}`")),
                }),
            );
        }
        for words in self.absent.iter().flat_map(|css| bare_words(css)) {
            let is_named = |tag: &Element| {
                tag.id()
                    .into_iter()
                    .chain(tag.classes())
                    .any(|name| name.eq_ignore_ascii_case(words))
            };
            if text.to_lowercase().contains(&spaced(words).to_lowercase())
                || page
                    .tree
                    .values()
                    .filter_map(Node::as_element)
                    .any(is_named)
            {
                findings.push(Err(format!(
                    "`{words}` must be absent, and the page has it as text, a class or an id"
                )));
            }
        }
        findings
    }
}
