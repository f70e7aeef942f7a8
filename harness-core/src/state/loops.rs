//! Notices a run that goes round in circles. Results count as well as calls, so progress is never a loop.

/// How many steps a failing call is remembered for.
const MEMORY: u64 = 8;

#[derive(Default)]
pub(crate) struct Loops {
    /// The signatures of the last three steps, newest first.
    recent: [Option<u64>; 3],
    /// For cycles of one, two and three steps: how many steps in a row matched the one a cycle earlier.
    streaks: [u32; 3],
    /// Calls that keep failing among others that differ: signature, times, and the last step.
    failing: Vec<(u64, u32, u64)>,
    steps: u64,
    level: Level,
    warned: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    #[default]
    Fine,
    Warn,
    Stop,
}

impl Level {
    /// A warning at `first` repeats leaves the model two more steps to change course.
    fn of(repeats: u32, first: u32) -> Self {
        match repeats.checked_sub(first) {
            None => Self::Fine,
            Some(0 | 1) => Self::Warn,
            Some(_) => Self::Stop,
        }
    }
}

impl Loops {
    /// Takes in one step: its signature, those of its failed calls, and whether any call changed something.
    pub(crate) fn step(&mut self, signature: u64, failures: impl Iterator<Item = u64>, changed: bool) {
        self.steps += 1;
        self.level = Level::Fine;
        for ((streak, earlier), cycle) in self.streaks.iter_mut().zip(self.recent).zip(1..) {
            *streak = if earlier == Some(signature) { *streak + 1 } else { 0 };
            self.level = self.level.max(Level::of(*streak, 2 * cycle));
        }
        self.recent = [Some(signature), self.recent[0], self.recent[1]];

        self.failing.retain(|(_, _, last)| !changed && self.steps - last < MEMORY);
        for failure in failures {
            match self.failing.iter_mut().find(|(known, ..)| *known == failure) {
                Some((_, times, last)) if *last < self.steps => {
                    (*times, *last) = (*times + 1, self.steps);
                    self.level = self.level.max(Level::of(*times, 3));
                }
                Some(_) => {}
                None => self.failing.push((failure, 1, self.steps)),
            }
        }
        self.warned &= self.level != Level::Fine;
    }

    pub(crate) fn warn(&mut self) {
        self.warned = true;
    }

    /// What is to be done now.
    pub(crate) fn level(&self) -> Level {
        if self.warned && self.level == Level::Warn { Level::Fine } else { self.level }
    }
}
