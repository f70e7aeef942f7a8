//! The page in Chromium. With `SCREENSHOTS` set to a folder, pictures of it are left there.

use std::{path::Path, time::Duration};

use harness_core::{Value, json, model::Image};
use harness_verify::DevTools;

const UNFOLD: &str = "document.querySelectorAll('details').forEach(it => it.open = true)";
const FITS: &str = "document.documentElement.scrollWidth <= innerWidth";

struct Browser {
    pipe: DevTools,
    /// What the page has asked for, and what the browser has complained of.
    requests: Vec<String>,
    complaints: Vec<Value>,
    folder: tempfile::TempDir,
}

fn wait<T>(work: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(work))
}

impl Browser {
    fn start() -> Self {
        let (pipe, folder) = (
            DevTools::start(None, &[]).unwrap(),
            tempfile::tempdir().unwrap(),
        );
        let mut browser = Self {
            pipe,
            requests: Vec::new(),
            complaints: Vec::new(),
            folder,
        };
        let tab =
            browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let attached = browser.call(
            "Target.attachToTarget",
            json!({"targetId": tab, "flatten": true}),
        );
        browser.pipe.session = attached["sessionId"].as_str().map(String::from);
        browser.call("Emulation.setScrollbarsHidden", json!({"hidden": true}));
        for domain in ["Page", "Network", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let message = wait(self.pipe.receive()).unwrap();
            self.requests.extend(
                message["params"]["request"]["url"]
                    .as_str()
                    .map(String::from),
            );
            self.complaints
                .extend(message["params"].get("entry").cloned());
            if wanted(&message) {
                return message;
            }
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let id = wait(self.pipe.send(method, params)).unwrap();
        let reply = self.until(|message| message["id"] == id);
        reply
            .get("result")
            .unwrap_or_else(|| panic!("{reply}"))
            .clone()
    }

    fn eval(&mut self, script: &str) -> Value {
        let mut reply = self.call(
            "Runtime.evaluate",
            json!({"expression": script, "returnByValue": true}),
        );
        assert!(reply.get("exceptionDetails").is_none(), "{reply}");
        reply["result"]["value"].take()
    }

    fn open(&mut self, html: &str, width: u32, scheme: &str) {
        let file = self.folder.path().join("page.html");
        std::fs::write(&file, html).unwrap();
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 600});
        self.call("Emulation.setDeviceMetricsOverride", screen);
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        self.call(
            "Page.navigate",
            json!({"url": format!("file://{}", file.display())}),
        );
        self.until(|message| message["method"] == "Page.loadEventFired");
        assert_eq!(self.eval("innerWidth"), width);
    }

    fn click(&mut self, selector: &str) {
        let find = format!(
            "it = document.querySelector('{selector}'); it.scrollIntoView(); it.getBoundingClientRect().toJSON()"
        );
        let [x, y] = ["x", "y"].map(|axis| self.eval(&find)[axis].as_f64().unwrap() + 8.0);
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}),
            );
        }
    }

    fn screenshot(&mut self, name: &str) -> Image {
        let clip = self
            .eval("({x: 0, y: 0, width: innerWidth, height: Math.min(document.body.offsetHeight, 3000), scale: 1})");
        let shot = self.call(
            "Page.captureScreenshot",
            json!({"clip": clip, "captureBeyondViewport": true}),
        );
        let base64 = shot["data"].as_str().unwrap();
        if let Some(folder) = std::env::var_os("SCREENSHOTS") {
            let png = data_encoding::BASE64.decode(base64.as_bytes()).unwrap();
            std::fs::write(Path::new(&folder).join(format!("{name}.png")), png).unwrap();
        }
        Image::from_base64("image/png", base64)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        wait(self.pipe.close());
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn the_page_works_offline_at_both_widths_in_light_and_dark() {
    let mut browser = Browser::start();
    let shop = "<!doctype html><meta name=viewport content='width=device-width'><body style='margin:0;padding:16px;font:16px sans-serif'>\
        Goods $100.00<br>Coupon -$10.00<br>Shipping $5.00<hr><b>Total $95.00</b>";
    browser.open(shop, 260, "light");
    let html = super::repair(browser.screenshot("shop"), Duration::from_millis(150)).await;
    for width in [1200, 360] {
        for (scheme, background) in [("light", "rgb(246, 247, 249)"), ("dark", "rgb(15, 18, 24)")] {
            browser.open(&html, width, scheme);
            browser.screenshot(&format!("{width}-{scheme}"));
            assert_eq!(
                browser.eval("getComputedStyle(document.body).backgroundColor"),
                background
            );
            assert_eq!(browser.eval("document.images[0].naturalWidth"), 260);
            let shows_failure = "document.querySelector('#step-4').innerText.includes('told:')";
            assert_eq!(browser.eval(shows_failure), false);
            browser.click("#step-4 summary");
            assert_eq!(browser.eval(shows_failure), true);
            browser.eval(UNFOLD);
            browser.screenshot(&format!("{width}-{scheme}-unfolded"));
            assert_eq!(browser.eval(FITS), true);
        }
    }
    assert!(
        browser
            .requests
            .iter()
            .all(|url| url.ends_with("page.html") || url.starts_with("data:")),
        "{:?}",
        browser.requests
    );
    assert_eq!(browser.complaints, [Value::Null; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn markup_stays_text_and_the_policy_would_stop_any_that_did_not() {
    let (mut browser, html) = (Browser::start(), super::hostile().await);
    browser.open(&html, 360, "light");
    browser.eval(UNFOLD);
    browser.screenshot("hostile");
    assert_eq!(
        browser.eval("document.querySelectorAll('#injected, script').length"),
        0
    );
    assert_eq!(
        browser.eval("document.body.innerText.includes('<b id=injected>x</b>')"),
        true
    );
    assert_eq!(browser.eval(FITS), true);

    let slipped_in =
        "<script>document.title = 'ran'</script><style>h1 { display: none }</style></main>";
    browser.open(&html.replace("</main>", slipped_in), 360, "light");
    assert_eq!(
        browser.eval("[document.title == 'ran', document.querySelector('h1').checkVisibility()]"),
        json!([false, true])
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_run_of_2000_steps_opens() {
    let (mut browser, html) = (Browser::start(), super::long(2000).await);
    for width in [1200, 360] {
        browser.open(&html, width, "light");
        let loaded = browser
            .eval("Math.round(performance.getEntriesByType('navigation')[0].loadEventStart)");
        println!(
            "{} bytes, loaded in {loaded} ms at {width} pixels",
            html.len()
        );
        browser.screenshot(&format!("long-{width}"));
        let visible =
            "[...document.querySelectorAll('.step')].filter(it => it.checkVisibility()).length";
        assert_eq!(browser.eval(visible), 0);
        browser.click(".group:last-child summary");
        assert_eq!(browser.eval(visible), 50);
        browser.eval("document.querySelectorAll('.group').forEach(it => it.open = true)");
        assert_eq!(
            (browser.eval(visible), browser.eval(FITS)),
            (json!(2001), json!(true))
        );
    }
}
