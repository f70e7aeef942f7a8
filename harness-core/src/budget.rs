//! Limits, and the arithmetic that holds them before anything is spent.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Money, TimeSpan,
    model::{ModelInfo, Usage},
};

/// A reply allowance below this is not worth paying the input for.
const MIN_OUTPUT: u64 = 64;

/// How much a run may spend. Each limit is checked before the action that would pass it.
///
/// The default is 200 steps, two hours, 10,000,000 tokens, 5 verification attempts and 20 destructive actions,
/// with no money limit. In a file, a limit that is left out keeps its default.
///
/// ```
/// use harness_core::{Limits, Money};
/// let limits = Limits::default().steps(20).cost(Money::cents(5));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct Limits {
    /// Requests to a model, those of tools and verifiers included. A retry is not a new step.
    pub steps: Option<u64>,
    /// Time at work. Waiting for a person does not count.
    pub time: Option<TimeSpan>,
    /// Input and output tokens, summed over all requests. Input that was read from a cache counts a tenth.
    pub tokens: Option<u64>,
    /// Money. It needs a model with a known price.
    pub cost: Option<Money>,
    /// Times that the model may say it is done and have a check fail.
    pub verifications: Option<u64>,
    /// Calls that are external, irreversible or marked destructive.
    pub destructive: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self::none()
            .steps(200)
            .time(Duration::from_secs(2 * 60 * 60))
            .tokens(10_000_000)
            .verifications(5)
            .destructive(20)
    }
}

macro_rules! setters {
    ($($field:ident: $type:ty),*) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        pub fn $field(mut self, limit: $type) -> Self {
            self.$field = Some(limit.into());
            self
        }
    )*};
}

impl Limits {
    /// No limit at all: the starting point for a conversation's totals.
    pub fn none() -> Self {
        Self {
            steps: None,
            time: None,
            tokens: None,
            cost: None,
            verifications: None,
            destructive: None,
        }
    }

    setters!(steps: u64, time: Duration, tokens: u64, cost: Money, verifications: u64, destructive: u64);
}

impl From<Duration> for TimeSpan {
    fn from(duration: Duration) -> Self {
        Self(duration)
    }
}

/// Which limit was reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "each is the field of `Limits` with the same name"
)]
pub enum Limit {
    Steps,
    Time,
    Tokens,
    Cost,
    Verifications,
    Destructive,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Steps => "the limit on steps was reached",
            Self::Time => "the limit on time was reached",
            Self::Tokens => "the next request could pass the limit on tokens",
            Self::Cost => "the next request could pass the limit on cost",
            Self::Verifications => "checks kept failing, up to the limit on verifications",
            Self::Destructive => "the limit on destructive actions was reached",
        })
    }
}

/// What a run has spent. A request that was never settled counts at its worst case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spent {
    /// Requests to a model.
    pub steps: u64,
    /// Tool calls that were started.
    pub calls: u64,
    /// All tokens: those in `usage`, and those reserved for requests whose usage was never reported.
    pub tokens: u64,
    /// The tokens that providers reported.
    #[serde(flatten)]
    pub usage: Usage,
    /// Money; zero for a model with no known price.
    pub cost: Money,
    /// Time at work, in milliseconds.
    pub time_ms: u64,
    /// Claims to be done that a check refuted.
    pub verifications: u64,
    /// Destructive actions started.
    pub destructive: u64,
}

impl Spent {
    /// What counts against [`Limits::tokens`](field@Limits::tokens): all tokens, with cached input at a tenth.
    pub fn counted_tokens(&self) -> u64 {
        let cached = self.usage.cache_read;
        self.tokens.saturating_sub(cached - cached.div_ceil(10))
    }
}

/// The worst case of one request, which counts as spent until the request is settled.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reservation {
    /// The most input tokens that the request can take.
    pub input: u64,
    /// The reply's allowance.
    pub output: u32,
    /// The most that the two can cost.
    pub cost: Money,
}

impl Reservation {
    pub(crate) fn tokens(&self) -> u64 {
        self.input + u64::from(self.output)
    }
}

type Accounts = [(Option<u64>, u64); 2];

/// The run's two accounts, the turn's and the conversation's, each with its limits.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    pub(crate) limits: [Limits; 2],
    pub(crate) turn: Spent,
    pub(crate) total: Spent,
    discounts_cache: bool,
    held: Vec<(u64, Reservation)>,
}

impl Ledger {
    pub(crate) fn new(turn: Limits, total: Limits, discounts_cache: bool) -> Self {
        Self {
            limits: [turn, total],
            discounts_cache,
            ..Self::default()
        }
    }

    pub(crate) fn spend(&mut self, change: impl Fn(&mut Spent)) {
        change(&mut self.turn);
        change(&mut self.total);
    }

    pub(crate) fn new_turn(&mut self) {
        self.turn = Spent::default();
        self.held.clear();
    }

    /// How much of `spent` counts against `limit`: a count, milliseconds, or billionths of a dollar.
    pub(crate) fn used(&self, limit: Limit, spent: &Spent) -> u64 {
        match limit {
            Limit::Steps => spent.steps,
            Limit::Time => spent.time_ms,
            Limit::Tokens if self.discounts_cache => spent.counted_tokens(),
            Limit::Tokens => spent.tokens,
            Limit::Cost => spent.cost.as_nanos(),
            Limit::Verifications => spent.verifications,
            Limit::Destructive => spent.destructive,
        }
    }

    /// A limit and its use, for the turn and for the whole conversation.
    pub(crate) fn accounts(&self, limit: Limit) -> Accounts {
        let millis = |span: TimeSpan| span.0.as_millis().try_into().unwrap_or(u64::MAX);
        let most = |limits: &Limits| match limit {
            Limit::Steps => limits.steps,
            Limit::Time => limits.time.map(millis),
            Limit::Tokens => limits.tokens,
            Limit::Cost => limits.cost.map(Money::as_nanos),
            Limit::Verifications => limits.verifications,
            Limit::Destructive => limits.destructive,
        };
        [
            (most(&self.limits[0]), self.used(limit, &self.turn)),
            (most(&self.limits[1]), self.used(limit, &self.total)),
        ]
    }

    /// How much of `limit` is left under the tighter of the two accounts; `u64::MAX` if it has none.
    pub(crate) fn left(&self, limit: Limit) -> u64 {
        let [turn, total] = self
            .accounts(limit)
            .map(|(most, used)| most.map_or(u64::MAX, |most| most.saturating_sub(used)));
        turn.min(total)
    }

    /// Every limit and its use, the turn's and then the conversation's, without the reservations that are still open.
    pub(crate) fn gauges(&self) -> [(Limit, Accounts); 6] {
        use Limit::*;
        [Steps, Time, Tokens, Cost, Verifications, Destructive].map(|limit| {
            let held = self.held.iter().map(|(_, worst)| match limit {
                Tokens => worst.tokens(),
                Cost => worst.cost.as_nanos(),
                _ => 0,
            });
            let held = held.fold(0, u64::saturating_add);
            (
                limit,
                self.accounts(limit)
                    .map(|(most, used)| (most, used.saturating_sub(held))),
            )
        })
    }

    pub(crate) fn limits_money(&self) -> bool {
        self.limits.iter().any(|limits| limits.cost.is_some())
    }

    /// The worst case of a request, with the reply's allowance shortened if that makes it fit.
    ///
    /// All of its input counts in full, since the provider's cache may miss.
    pub(crate) fn reserve(
        &self,
        model: &ModelInfo,
        input: u64,
        output: u32,
    ) -> Result<Reservation, Limit> {
        let least = MIN_OUTPUT.min(output.into()).max(1);
        let fit = |room: Option<u64>, limit| room.filter(|room| *room >= least).ok_or(limit);
        let mut output =
            fit(self.left(Limit::Tokens).checked_sub(input), Limit::Tokens)?.min(output.into());
        let price = model
            .price
            .or((!self.limits_money()).then(Default::default))
            .ok_or(Limit::Cost)?;
        let input_cost = price.worst_input(input);
        if self.limits_money() {
            let left = self.left(Limit::Cost).checked_sub(input_cost.as_nanos());
            output = output.min(fit(
                left.map(|left| price.output_for(Money::nanos(left))),
                Limit::Cost,
            )?);
        }
        let cost = input_cost
            + price.cost(&Usage {
                output,
                ..Usage::default()
            });
        Ok(Reservation {
            input,
            output: output as u32,
            cost,
        })
    }

    pub(crate) fn hold(&mut self, request: u64, worst: Reservation) {
        self.held.push((request, worst));
        self.spend(|spent| {
            spent.tokens = spent.tokens.saturating_add(worst.tokens());
            spent.cost = spent.cost + worst.cost;
        });
    }

    /// Replaces a reservation with what was really used. With no usage, the reservation stands.
    pub(crate) fn settle(&mut self, request: u64, usage: Option<Usage>, cost: Money) {
        let held = self
            .held
            .iter()
            .rposition(|(id, _)| *id == request)
            .map(|at| self.held.swap_remove(at));
        let (Some((_, worst)), Some(usage)) = (held, usage) else {
            return;
        };
        self.spend(|spent| {
            spent.tokens = spent
                .tokens
                .saturating_sub(worst.tokens())
                .saturating_add(usage.total());
            spent.cost = spent.cost.saturating_sub(worst.cost) + cost;
            spent.usage += usage;
        });
    }
}
