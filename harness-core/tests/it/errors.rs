//! What `?` makes of each kind of error, in a tool and outside one.

use std::io;

use harness_core::{
    CallError, ToolError,
    tool::{Effect, Failure},
};

type Boxed = Box<dyn std::error::Error + Send + Sync>;

fn through<To: From<E>, E>(error: E) -> To {
    let attempt = || -> Result<(), To> { Ok(Err(error)?) };
    attempt().err().unwrap()
}

fn busy() -> CallError {
    through(ToolError::transient("the shop is restarting"))
}

#[test]
fn any_error_converts_in_a_tool_and_may_have_taken_effect() {
    let converted: [ToolError; 6] = [
        through(io::Error::other("no disk")),
        through(String::from("no disk")),
        through("no disk"),
        through(Boxed::from("no disk")),
        through(anyhow::anyhow!("no disk")),
        through(harness_core::Error::Environment("no disk".into())),
    ];
    converted
        .iter()
        .for_each(|error| assert_eq!(*error, ToolError::maybe_done("no disk")));
    let caused = anyhow::Error::new(io::Error::other("no disk")).context("saving");
    assert_eq!(through::<ToolError, _>(caused).message, "saving: no disk");
}

#[test]
fn a_call_error_converts_outside_a_tool() {
    let printed = [
        through::<Boxed, _>(busy()).to_string(),
        through::<Box<dyn std::error::Error>, _>(busy()).to_string(),
        through::<anyhow::Error, _>(busy()).to_string(),
        through::<harness_core::Error, _>(busy()).to_string(),
        format!("{:?}", through::<Boxed, _>(busy())),
    ];
    assert_eq!(printed, ["the shop is restarting"; 5]);
    assert_eq!(
        through::<anyhow::Error, _>(busy())
            .downcast_ref::<CallError>()
            .unwrap()
            .failure,
        Failure::Transient
    );
}

#[test]
fn a_call_error_keeps_its_class_in_a_tool_unless_another_error_holds_it() {
    assert_eq!(
        through::<ToolError, _>(busy()),
        ToolError::transient("the shop is restarting")
    );
    assert_eq!(
        through::<ToolError, _>(Boxed::from(busy())),
        ToolError::transient("the shop is restarting")
    );
    let wrapped: ToolError = through(anyhow::Error::new(busy()).context("the second payment"));
    assert_eq!(
        (wrapped.failure, wrapped.effect),
        (Failure::Other, Effect::Possible)
    );
}
