//! Writing markup. Everything that a model, tool or user wrote goes through [`Text`].

use std::fmt::{self, Display};

use harness_core::{
    model::Image,
    text::{clip, printable, shorten},
};

/// The budget for all blocks of text together, so that a browser can open the page of a long run.
const TEXT_BYTES: usize = 8 << 20;
const IMAGE_BYTES: usize = 16 << 20;

macro_rules! put {
    ($page:expr, $($markup:tt)*) => {{
        let _ = std::fmt::Write::write_fmt(&mut $page.markup, format_args!($($markup)*));
    }};
}
pub(super) use put;

pub(super) struct Html {
    pub markup: String,
    block_bytes: usize,
    image_bytes: usize,
}

impl Html {
    pub(super) fn new(events: usize) -> Self {
        let block_bytes = (TEXT_BYTES / events.max(1)).clamp(500, 16_000);
        Self {
            markup: String::new(),
            block_bytes,
            image_bytes: IMAGE_BYTES,
        }
    }

    /// A block of text, shortened to its share of the page.
    pub(super) fn block(&mut self, label: &str, text: &str) {
        self.whole_block(label, &shorten(text, self.block_bytes));
    }

    pub(super) fn whole_block(&mut self, label: &str, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        if !label.is_empty() {
            put!(self, r#"<p class="label">{}</p>"#, Text(clip(label, 200)));
        }
        put!(self, "<pre>{}</pre>", Text(text.trim_end()));
    }

    /// Only raster formats are shown, since the others can hold links and text of their own.
    pub(super) fn images(&mut self, images: &[Image], about: &str) {
        for Image {
            media_type, base64, ..
        } in images
        {
            let is_raster = matches!(
                &**media_type,
                "image/png" | "image/jpeg" | "image/gif" | "image/webp"
            );
            match self.image_bytes.checked_sub(base64.len()) {
                Some(left) if is_raster => {
                    self.image_bytes = left;
                    let about = Text(clip(about, 200));
                    put!(
                        self,
                        r#"<img alt="Image from {about}" src="data:{media_type};base64,{}">"#,
                        Text(base64)
                    );
                }
                _ => put!(
                    self,
                    r#"<p class="label">An image is left out: {}</p>"#,
                    Text(clip(media_type, 40))
                ),
            }
        }
    }
}

/// Escapes text for use between tags or in a quoted attribute.
pub(super) struct Text<T>(pub T);

impl<T: AsRef<str>> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = printable(self.0.as_ref())
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        f.write_str(&text.replace('"', "&quot;").replace('\'', "&#39;"))
    }
}

pub(super) fn time(ms: u64) -> String {
    match ms {
        0..1000 => format!("{ms} ms"),
        1000..60_000 => format!("{:.1} s", ms as f64 / 1000.0),
        60_000..3_600_000 => format!("{} m {} s", ms / 60_000, ms / 1000 % 60),
        _ => format!("{} h {} m", ms / 3_600_000, ms / 60_000 % 60),
    }
}

pub(super) fn count(n: u64) -> String {
    if n < 1000 {
        n.to_string()
    } else {
        format!("{},{:03}", count(n / 1000), n % 1000)
    }
}

pub(super) fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// An enum's variant as a lower-case word.
pub(super) fn word(variant: impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}
