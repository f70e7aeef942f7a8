//! The evidence's images, such as a flow's screenshots, as a reviewer gets them.

use harness_core::{
    Contract, Harness, Receipt, Stop,
    model::{Image, ModelErrorKind},
    verify::Candidate,
};

use crate::evidence::count;

const MAX_IMAGES: usize = 8;

#[derive(Default)]
pub(crate) struct Images {
    /// Each with the name of its check.
    shown: Vec<(String, Image)>,
    left_out: usize,
}

impl Images {
    /// The first few images of the fresh automatic evidence that `reviewer` can be sent.
    pub(crate) fn of(candidate: &Candidate, reviewer: &Harness) -> Self {
        let mut images = Self::default();
        for found in candidate
            .evidence()
            .iter()
            .filter(|found| found.rung.is_automatic())
        {
            for image in &found.verdict.images {
                if images.shown.len() < MAX_IMAGES
                    && reviewer
                        .check(&Contract::default().image(image.clone()))
                        .is_ok()
                {
                    images.shown.push((found.name.clone(), image.clone()));
                } else {
                    images.left_out += 1;
                }
            }
        }
        images
    }

    pub(crate) fn are_shown(&self) -> bool {
        !self.shown.is_empty()
    }

    pub(crate) fn withhold(&mut self) {
        self.left_out += std::mem::take(&mut self.shown).len();
    }

    /// The brief with the images, and words on where they are from.
    pub(crate) fn attach(&self, brief: &str) -> Contract {
        let mut contract = Contract::new(brief);
        for ((check, image), number) in self.shown.iter().zip(1..) {
            contract.objective += &format!("\nImage {number} is from the check `{check}`.");
            contract.images.push(image.clone());
        }
        if self.left_out > 0 {
            contract.objective += &format!(
                "\nThe evidence has {} that you cannot be shown. If your verdict depends on that, you cannot tell.",
                count(self.left_out, "image")
            );
        }
        contract
    }

    pub(crate) fn risk(&self) -> Option<String> {
        (self.left_out > 0).then(|| {
            format!(
                "the reviewer did not see {} of the evidence",
                count(self.left_out, "image")
            )
        })
    }
}

/// Whether its images may be what ended a review. A [`Model`](harness_core::Model) does not say if it takes any.
pub(crate) fn may_be_refused(receipt: &Receipt) -> bool {
    let Some(Stop::Model(error)) = receipt.stopped() else {
        return false;
    };
    let is_about_the_request = matches!(
        error.kind,
        ModelErrorKind::BadRequest | ModelErrorKind::ContextOverflow
    );
    // Some servers report it as a fault of their own.
    is_about_the_request || error.message.to_lowercase().contains("image")
}
