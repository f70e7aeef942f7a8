use std::{fmt, iter::Sum, ops::Add, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const NANOS: u64 = 1_000_000_000;

/// An amount of US dollars, held as whole billionths so that sums are exact.
///
/// In JSON and YAML it is a number of dollars; `"$0.05"` is read too.
///
/// ```
/// use harness_core::Money;
/// assert_eq!(Money::cents(5), Money::dollars(0.05));
/// assert_eq!(Money::cents(5).to_string(), "$0.05");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Money(u64);

impl Money {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// Rounds to the nearest billionth. A negative amount, or one that is not a number, is zero.
    pub fn dollars(dollars: f64) -> Self {
        Self((dollars * NANOS as f64).round() as u64)
    }

    /// A whole number of cents.
    pub const fn cents(cents: u64) -> Self {
        Self(cents.saturating_mul(NANOS / 100))
    }

    /// A whole number of billionths of a dollar.
    pub const fn nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// The amount in billionths of a dollar.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The amount in dollars, for display.
    pub fn as_dollars(self) -> f64 {
        self.0 as f64 / NANOS as f64
    }

    /// The difference, or zero if `other` is more.
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Money {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = self.0.div_ceil(1000);
        let fraction = format!("{:06}", micros % 1_000_000);
        f.pad(&format!(
            "${}.{:0<2}",
            micros / 1_000_000,
            fraction.trim_end_matches('0')
        ))
    }
}

impl FromStr for Money {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().trim_start_matches('$').trim().parse::<f64>() {
            Ok(dollars) if dollars.is_finite() && dollars >= 0.0 => Ok(Self::dollars(dollars)),
            _ => Err(format!(
                "`{text}` is not an amount of dollars; write it like 0.05"
            )),
        }
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.as_dollars())
    }
}

impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Dollars;
        impl de::Visitor<'_> for Dollars {
            type Value = Money;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an amount of dollars, like 0.05")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Money, E> {
                text.parse().map_err(E::custom)
            }
            fn visit_u64<E: de::Error>(self, dollars: u64) -> Result<Money, E> {
                Ok(Money(dollars.saturating_mul(NANOS)))
            }
            fn visit_i64<E: de::Error>(self, dollars: i64) -> Result<Money, E> {
                self.visit_f64(dollars as f64)
            }
            fn visit_f64<E: de::Error>(self, dollars: f64) -> Result<Money, E> {
                let fits = dollars.is_finite() && dollars >= 0.0;
                if fits {
                    Ok(Money::dollars(dollars))
                } else {
                    self.visit_str(&dollars.to_string())
                }
            }
        }
        deserializer.deserialize_any(Dollars)
    }
}
