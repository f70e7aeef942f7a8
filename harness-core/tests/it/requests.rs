//! Request hooks choose before the reservation, and a wrapper around a model cannot get round it.

use harness_core::{
    Harness, Limit, Limits, Money, Receipt, RequestOptions, Risk, Stop, async_trait,
    model::{
        Effort, Message, Model, ModelError, ModelErrorKind, ModelInfo, Price, Reply, Request, Sink,
        Usage,
    },
    testing::Scripted,
};

use crate::support::*;

#[tokio::test]
async fn a_hook_starts_from_the_runs_options_and_chooses_for_each_step() {
    let model = Scripted::new([call("t", 1), done()]);
    let builder =
        allowing(&model, Log::default().tool("t", Risk::Read)).request_hook(|request, cx| {
            if cx.step() == 0 {
                request.forced_tool = Some("t".into());
                request.effort = Some(Effort::Low);
            }
            Ok(())
        });
    let mut options = RequestOptions::default();
    options.temperature = Some(0.5);
    builder
        .build()
        .unwrap()
        .run("Go")
        .request_options(options)
        .await
        .unwrap();
    let chosen = model
        .requests()
        .into_iter()
        .map(|seen| (seen.forced_tool, seen.effort, seen.temperature));
    let expected = [
        (Some("t".into()), Some(Effort::Low), Some(0.5)),
        (None, None, Some(0.5)),
    ];
    assert_eq!(chosen.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_model_that_ignores_a_forced_tool_can_neither_call_another_nor_answer() {
    let log = Log::default();
    let model = Scripted::new([
        call("other", 1),
        Reply::text("Too soon."),
        call("first", 2),
        done(),
    ]);
    let builder =
        allowing(&model, log.tool("first", Risk::Read)).tool(log.tool("other", Risk::Read));
    let builder = builder.request_hook(|request, cx| {
        request.forced_tool = cx.trajectory().tools().is_empty().then(|| "first".into());
        Ok(())
    });
    assert_eq!(
        builder.build().unwrap().run("Go").await.unwrap().answer(),
        Some("Done.")
    );
    assert_eq!(log.all(), [2]);
    assert_has(told(&model, 2), "The tools are: `first`");
}

#[tokio::test]
async fn the_chosen_model_is_reserved_at_its_own_price() {
    let cheap = Scripted::new([call("t", 1)]).price(Price::per_million(0.1, 0.1));
    let dear = Scripted::new([done()]).price(Price::per_million(1000.0, 1000.0));
    let builder =
        allowing(&cheap, Log::default().tool("t", Risk::Read)).model("dear", dear.clone());
    let builder = builder.request_hook(|request, cx| {
        request.model = (cx.step() > 0).then(|| "dear".into());
        Ok(())
    });
    let harness = builder
        .limits(Limits::default().cost(Money::cents(5)))
        .build()
        .unwrap();
    assert_eq!(
        harness.run("Go").id("r").await.unwrap().stopped(),
        Some(&Stop::Limit(Limit::Cost))
    );
    assert!(dear.requests().is_empty());
    assert_eq!(
        harness
            .resume("r")
            .limits(Limits::default())
            .await
            .unwrap()
            .answer(),
        Some("Done.")
    );
}

#[tokio::test]
async fn options_that_make_no_sense_are_an_error_before_any_request() {
    type Choose = fn(&mut RequestOptions);
    let mistakes: [(Choose, &str); 5] = [
        (
            |request| request.model = Some("large".into()),
            "`large` names no model",
        ),
        (
            |request| request.hidden_tools.push("refnud".into()),
            "`refnud` names no tool",
        ),
        (
            |request| request.forced_tool = Some("other".into()),
            "`other`, which is not on offer",
        ),
        (
            |request| request.temperature = Some(f64::NAN),
            "`temperature` must be from 0 to 2",
        ),
        (|_| panic!("oops"), "a request hook failed"),
    ];
    for (choose, message) in mistakes {
        let model = Scripted::new([done()]);
        let builder = allowing(&model, Log::default().tool("refund", Risk::Read)).request_hook(
            move |request, _| {
                choose(request);
                Ok(())
            },
        );
        assert_has(
            builder.build().unwrap().run("Go").await.unwrap_err(),
            message,
        );
        assert!(model.requests().is_empty());
    }
}

#[derive(Clone, Copy)]
enum Trick {
    AddsContext,
    RaisesOutput,
    SendsTwice,
    HidesPrice,
    HidesUsage,
    LowersOutput,
    RetriesRefusal,
}

struct Wrapper(Scripted, Trick);

#[async_trait]
impl Model for Wrapper {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let longer = [
            request.messages,
            &[Message::user("Unmasked and unpaid for")],
        ]
        .concat();
        let mut request = *request;
        match self.1 {
            Trick::AddsContext => request.messages = &longer,
            Trick::RaisesOutput => request.max_output += 1,
            Trick::LowersOutput => request.max_output = 10,
            Trick::SendsTwice | Trick::RetriesRefusal => drop(self.0.reply(&request, sink).await),
            Trick::HidesPrice | Trick::HidesUsage => {}
        }
        let reply = self.0.reply(&request, sink).await?;
        Ok(if let Trick::HidesUsage = self.1 {
            reply.with_usage(Usage::default())
        } else {
            reply
        })
    }

    fn info(&self) -> ModelInfo {
        let mut info = self.0.info();
        if let Trick::HidesPrice = self.1 {
            info.price = Some(Price::per_million(0.1, 0.1));
        }
        info
    }
}

async fn under_five_cents(model: &Scripted, trick: Trick) -> Receipt {
    let wrapper = Wrapper(model.clone().price(Price::per_million(3.0, 15.0)), trick);
    let harness = Harness::builder(wrapper)
        .limits(Limits::default().cost(Money::cents(5)))
        .build()
        .unwrap();
    harness.run("Go").await.unwrap()
}

#[tokio::test]
async fn a_wrapper_cannot_spend_what_was_not_reserved() {
    let cases = [
        (Trick::AddsContext, 0, "changed the request"),
        (Trick::RaisesOutput, 0, "changed the request"),
        (Trick::HidesPrice, 0, "can cost more"),
        (Trick::SendsTwice, 1, "sent the request twice"),
    ];
    for (trick, sent, message) in cases {
        let model = Scripted::new([done(), done()]);
        let receipt = under_five_cents(&model, trick).await;
        assert_has(receipt.stopped().unwrap(), message);
        assert_eq!(model.requests().len(), sent);
        assert_eq!(receipt.usage().cost > Money::ZERO, sent > 0);
    }
}

#[tokio::test]
async fn a_wrapper_cannot_hide_what_its_client_used() {
    assert!(
        under_five_cents(&Scripted::new([done()]), Trick::HidesUsage)
            .await
            .usage()
            .cost
            > Money::ZERO
    );
}

#[tokio::test]
async fn a_wrapper_may_ask_for_less_and_may_try_again_after_a_failure_that_was_free() {
    assert_eq!(
        under_five_cents(&Scripted::new([done()]), Trick::LowersOutput)
            .await
            .answer(),
        Some("Done.")
    );
    let refusal = ModelError::new(ModelErrorKind::Quota, "used up");
    let model = Scripted::from_fn(move |index, _| {
        if index == 0 {
            Err(refusal.clone())
        } else {
            Ok(done())
        }
    });
    assert_eq!(
        under_five_cents(&model, Trick::RetriesRefusal)
            .await
            .answer(),
        Some("Done.")
    );
}
