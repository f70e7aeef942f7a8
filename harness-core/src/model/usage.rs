use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::Money;

/// Tokens used, as four counts that do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Input that was neither read from nor written to a cache.
    pub input: u64,
    /// Input read from a cache.
    pub cache_read: u64,
    /// Input written to a cache.
    pub cache_write: u64,
    /// Output, reasoning included.
    pub output: u64,
}

impl Usage {
    /// The three input counts together.
    pub fn all_input(&self) -> u64 {
        self.input
            .saturating_add(self.cache_read)
            .saturating_add(self.cache_write)
    }

    /// All four counts together.
    pub fn total(&self) -> u64 {
        self.all_input().saturating_add(self.output)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
    }
}

/// What a million tokens of each kind cost.
///
/// ```
/// use harness_core::{Money, model::{Price, Usage}};
/// let usage = Usage { input: 1000, output: 100, ..Usage::default() };
/// assert_eq!(Price::per_million(3.0, 15.0).cost(&usage), Money::dollars(0.0045));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Uncached input.
    pub input: Money,
    /// Output.
    pub output: Money,
    /// Input read from a cache; priced as `input` when absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<Money>,
    /// Input written to a cache; priced as `input` when absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<Money>,
}

impl Price {
    /// Dollars for a million input tokens and for a million output tokens.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self {
            input: Money::dollars(input),
            output: Money::dollars(output),
            ..Self::default()
        }
    }

    /// What `usage` costs, rounded up.
    pub fn cost(&self, usage: &Usage) -> Money {
        times(self.input, usage.input)
            + times(self.cache_read.unwrap_or(self.input), usage.cache_read)
            + times(self.cache_write.unwrap_or(self.input), usage.cache_write)
            + times(self.output, usage.output)
    }

    /// The most that `input` tokens can cost, however a cache splits them.
    pub(crate) fn worst_input(&self, input: u64) -> Money {
        let highest = self
            .input
            .max(self.cache_read.max(self.cache_write).unwrap_or_default());
        times(highest, input)
    }

    /// Whether a request can cost more at this price than the worst case at `other`.
    pub(crate) fn exceeds(&self, other: &Self) -> bool {
        self.output > other.output || self.worst_input(1_000_000) > other.worst_input(1_000_000)
    }

    /// How many output tokens `money` buys.
    pub(crate) fn output_for(&self, money: Money) -> u64 {
        let tokens =
            (u128::from(money.as_nanos()) * 1_000_000).checked_div(self.output.as_nanos().into());
        tokens
            .and_then(|tokens| tokens.try_into().ok())
            .unwrap_or(u64::MAX)
    }
}

fn times(per_million: Money, tokens: u64) -> Money {
    Money::nanos(
        per_million
            .as_nanos()
            .saturating_mul(tokens)
            .div_ceil(1_000_000),
    )
}
