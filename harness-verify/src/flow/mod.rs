//! "The page works": a person's steps, taken in a real browser.

mod devtools;
mod pipe;
mod request;
mod step;

use std::{path::PathBuf, time::Duration};

use devtools::{Chromium, WORKSPACE};
use harness_core::{
    Context, TimeSpan, Verdict,
    document::one_or_many,
    json,
    model::Image,
    verify::{Candidate, Plan, Rung},
};
pub use pipe::DevTools;
use serde::Deserialize;
use step::{Step, Tab};
use url::Url;

use crate::{
    evidence::{count, re},
    halt::{CheckResult, Halt, require},
    verifier::{Options, plan, verifier},
    work::{RelativePath, Work},
};

/// The kind `flow`: steps succeed in headless Chromium at desktop and phone sizes, and the page throws no
/// exception. Each size leaves a screenshot. It needs the `browser` feature, and Unix.
///
/// ```yaml
/// - flow: site/cart.html      # a file in the workspace, or an address
///   steps:
///     - fill: {"#code": SPRING}
///     - click: button.apply
///     - see: "Total: 90"
///     - request: {url: /collect, contains: coupon_applied}
/// ```
///
/// ```no_run
/// # #[tokio::main] async fn main() {
/// use harness_core::{Criterion, json};
/// use harness_verify::{Flow, Outcome, testing::verify_in};
///
/// let works = Criterion::new("flow", "cart.html").with("steps", json!([{"click": "button"}, {"see": "Total: 90"}]));
/// verify_in("site", Flow::default(), works).await.assert(Outcome::Pass);
/// # }
/// ```
///
/// # Requests
///
/// A `request` step looks at the requests since the last `open`, `click`, `fill` or `press`, or else since the start,
/// so what the page sent as it loaded cannot pass for a click's event.
///
/// A request counts when the page makes it, whatever the answer. So leave the analytics host out of `hosts`: the step
/// passes, and no test event reaches it. A failure lists what was sent. Requests from workers, from other sites'
/// frames, over a WebSocket or in `pagehide` are not seen. A blob that is not text, or that goes with its page before
/// it is read, makes the step inconclusive if the answer depends on it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Flow {
    program: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Args {
    flow: String,
    #[serde(default, deserialize_with = "one_or_many")]
    steps: Vec<Step>,
    #[serde(default, deserialize_with = "one_or_many")]
    sizes: Vec<Size>,
    #[serde(default, deserialize_with = "one_or_many")]
    hosts: Vec<String>,
    wait: Option<TimeSpan>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Size {
    name: String,
    width: u16,
    height: u16,
}

const DESKTOP: &str = "desktop";
const PHONE: &str = "phone";

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let pixels = |text: &str| text.parse().ok().filter(|n| (100..=4000).contains(n));
        let size = match &*name {
            DESKTOP => Some((1280, 800)),
            PHONE => Some((390, 844)),
            other => other
                .split_once('x')
                .and_then(|(width, height)| pixels(width).zip(pixels(height))),
        };
        let (width, height) =
            size.ok_or_else(|| format!("`{name}` is not desktop, phone or a size like 768x1024"))?;
        Ok(Self {
            name,
            width,
            height,
        })
    }
}

impl Args {
    fn start(&self) -> Result<Url, String> {
        let url = match self.flow.contains("://") {
            true => Url::parse(&self.flow),
            false => Url::parse(&format!(
                "{WORKSPACE}{}",
                RelativePath::try_from(self.flow.clone())?
            )),
        };
        let url = url
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| {
            format!(
                "`{}` is neither a file nor an http:// or https:// address",
                self.flow
            )
        })
    }

    fn hosts(&self) -> Result<Vec<String>, String> {
        let own = self
            .start()?
            .host_str()
            .map(|host| host.trim_matches(['[', ']']).to_owned());
        let hosts: Vec<_> = own
            .filter(|_| self.flow.contains("://"))
            .into_iter()
            .chain(self.hosts.clone())
            .collect();
        match hosts
            .iter()
            .find(|host| !re!(r"^(\*\.)?[\w.-]+$|^[0-9a-f]*(:[0-9a-f]*){2,}$").is_match(host))
        {
            Some(host) => Err(format!(
                "`{host}` is not a host's name, like cdn.example.com"
            )),
            None => Ok(hosts),
        }
    }
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        self.hosts()?;
        let start = self.start()?;
        self.steps
            .iter()
            .try_for_each(|step| step.validate(&start))?;
        require(self.sizes.len() <= 8, "`sizes` takes at most 8")?;
        Ok(plan(
            Rung::Integration,
            self.rung,
            self.timeout.or(Some(TimeSpan(Duration::from_secs(180)))),
        ))
    }
}

verifier!(Flow);

impl Flow {
    /// Uses this program, and not `chromium`, `chromium-browser` or `google-chrome` from the `PATH`.
    pub fn browser(self, program: impl Into<PathBuf>) -> Self {
        Self {
            program: Some(program.into()),
        }
    }

    async fn evaluate(&self, args: Args, candidate: &Candidate) -> CheckResult {
        let work = if args.flow.contains("://") {
            None
        } else {
            Some(Work::of(candidate)?)
        };
        let mut browser = Chromium::start(
            self.program.as_deref(),
            &args.hosts().map_err(Halt::Inconclusive)?,
            work,
        )
        .await?;
        let verdict = at_each_size(&mut browser, &args, candidate.cx()).await;
        browser.pipe.close().await;
        verdict
    }
}

async fn at_each_size(browser: &mut Chromium<'_>, args: &Args, cx: &Context) -> CheckResult {
    let usual: Vec<Size> = [DESKTOP, PHONE]
        .into_iter()
        .flat_map(|name| name.to_owned().try_into())
        .collect();
    let sizes = if args.sizes.is_empty() {
        &usual
    } else {
        &args.sizes
    };
    let start = args.start().map_err(Halt::Inconclusive)?;
    let wait = args.wait.map_or(Duration::from_secs(5), |wait| wait.0);
    let mut problems = Vec::new();
    let mut images = Vec::new();
    let mut risks = Vec::new();
    for Size {
        name,
        width,
        height,
    } in sizes
    {
        browser.open_tab().await?;
        let is_phone = *width < 800;
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_phone});
        browser
            .call("Emulation.setDeviceMetricsOverride", screen)
            .await?;
        browser
            .call(
                "Emulation.setTouchEmulationEnabled",
                json!({"enabled": is_phone}),
            )
            .await?;
        let mut tab = Tab {
            browser,
            start: &start,
            wait,
            cx,
        };
        match tab.walk(&args.steps).await {
            Err(Halt::Fail(problem)) => problems.push(format!("at {name} size, {problem}")),
            other => other?,
        }
        if tab.look("overflow", &width.to_string()).await?["wider"] == true {
            risks.push(format!(
                "{} is wider than the screen at {name} size",
                args.flow
            ));
        }
        let shot = browser
            .call("Page.captureScreenshot", json!({"format": "png"}))
            .await?;
        images.extend(
            shot["data"]
                .as_str()
                .map(|png| Image::from_base64("image/png", png)),
        );
    }
    let names: Vec<_> = sizes.iter().map(|size| size.name.as_str()).collect();
    let mut verdict = match problems.is_empty() {
        true => Verdict::pass(format!(
            "{} works in {} at {} size",
            args.flow,
            count(args.steps.len(), "step"),
            names.join(" and ")
        )),
        false => Verdict::fail(problems.join("\n").replace(WORKSPACE, "")),
    };
    verdict.images = images;
    verdict.risks = risks;
    Ok(verdict)
}
