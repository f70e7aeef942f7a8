//! The bundled prices and context windows.

use harness_core::{
    Money,
    model::{Price, Usage},
};

use crate::vendor::Vendor;

const TABLE: &str = include_str!("prices.csv");

/// What a model charges.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pricing {
    pub base: Price,
    /// The whole of a request with more input tokens than this is charged at the second price.
    pub long: Option<(u64, Price)>,
}

impl Pricing {
    pub(crate) fn cost(&self, usage: &Usage) -> Money {
        self.long
            .filter(|(above, _)| usage.all_input() > *above)
            .map_or(self.base, |(_, long)| long)
            .cost(usage)
    }

    pub(crate) fn max_price(&self) -> Price {
        self.long
            .map_or(self.base, |(_, long)| max_price(self.base, long))
    }

    /// Raises the price of cache writes to at least `percent` of the input price, in each tier for which `applies` is
    /// true.
    pub(crate) fn raise_cache_write_price(
        &mut self,
        percent: u64,
        applies: impl Fn(&Price) -> bool,
    ) {
        let prices = [
            Some(&mut self.base),
            self.long.as_mut().map(|(_, long)| long),
        ];
        for price in prices.into_iter().flatten().filter(|price| applies(price)) {
            let least = Money::nanos(price.input.as_nanos().saturating_mul(percent).div_ceil(100));
            price.cache_write = price.cache_write.max(Some(least));
        }
    }
}

/// A price under which no usage costs less than under `a` or `b`.
pub(crate) fn max_price(a: Price, b: Price) -> Price {
    let max = |of: fn(&Price) -> Option<Money>| {
        Some(of(&a).unwrap_or(a.input).max(of(&b).unwrap_or(b.input)))
    };
    Price {
        input: a.input.max(b.input),
        output: a.output.max(b.output),
        cache_read: max(|price| price.cache_read),
        cache_write: max(|price| price.cache_write),
    }
}

/// The pricing and context window of a model in the table.
///
/// A name is never matched by prefix: `gpt-5-pro` costs twelve times what `gpt-5` does.
pub(crate) fn listed(vendor: Vendor, name: &str) -> Option<(Pricing, Option<u32>)> {
    let label = vendor.to_string();
    let (vendor, name) = match vendor {
        Vendor::OpenRouter => name
            .split_once('/')
            .filter(|(of, _)| ["openai", "anthropic", "google"].contains(of))?,
        _ => (label.as_str(), name.trim_start_matches("models/")),
    };
    let name = if vendor == "anthropic" {
        name.replace('.', "-")
    } else {
        name.into()
    };
    let row = |name: &str| {
        let mut rows = TABLE.lines().filter_map(|line| {
            line.strip_prefix(vendor)?
                .strip_prefix(',')?
                .split_once(',')
        });
        rows.find(|(names, _)| names.split(' ').any(|listed| listed == name))
    };
    let mut cells = row(&name).or_else(|| row(undated(&name)?))?.1.split(',');
    let window = cells.next()?.parse().ok();
    let base = price(&mut cells)?;
    let long = cells
        .next()
        .and_then(|above| above.parse().ok())
        .zip(price(&mut cells));
    Some((Pricing { base, long }, window))
}

fn price<'a>(cells: &mut impl Iterator<Item = &'a str>) -> Option<Price> {
    let mut next = || cells.next()?.parse().ok();
    Some(Price {
        input: next()?,
        output: next()?,
        cache_read: next(),
        cache_write: next(),
    })
}

/// The name without its `-20251001` or `-2025-10-01`.
fn undated(name: &str) -> Option<&str> {
    let at = name.find("-20")?;
    let (stem, date) = name.split_at(at);
    let digits = date.replace('-', "");
    (digits.len() == 8 && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(stem)
}
