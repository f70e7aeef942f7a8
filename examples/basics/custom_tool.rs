//! A tool of your own: typed arguments, a precondition, application state and undo.

use std::collections::BTreeSet;

use harness_core::{
    Context, Harness, Risk, Tool, ToolError, json, model::Reply, testing::Scripted, tool_with,
};
use harness_examples::{Models, Result, watch};
use tokio::sync::Mutex;

/// The numbers of the tables that are taken.
type Taken = Mutex<BTreeSet<u8>>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Booking {
    /// The table's number.
    #[schemars(range(min = 1, max = 8))]
    table: u8,
}

fn book_table() -> impl Tool {
    tool_with(
        "book_table",
        "Book a table for tonight",
        |Booking { table }, cx: Context| async move {
            cx.state::<Taken>()?.lock().await.insert(table);
            Ok::<_, ToolError>(format!("Table {table} is booked."))
        },
    )
    .risk(Risk::Reversible)
    .require(|Booking { table }, cx| async move {
        if cx.state::<Taken>()?.lock().await.contains(&table) {
            return Err(ToolError::not_done(format!(
                "Table {table} is taken. Try another."
            )));
        }
        Ok(())
    })
    .undo_with(|Booking { table }, _, cx| async move {
        cx.state::<Taken>()?.lock().await.remove(&table);
        Ok::<_, ToolError>(())
    })
}

#[tokio::main]
async fn main() -> Result {
    // There is no table 12, and table 1 is taken. Neither call reaches the tool.
    let calls = [12, 1, 2].map(|table| Reply::call("book_table", json!({"table": table})));
    let model = Models::from_args().or(Scripted::new(
        calls.into_iter().chain([Reply::text("You have table 2.")]),
    ))?;

    let harness = Harness::builder(model)
        .state(Taken::new([1].into()))
        .tool(book_table())
        .build()?;
    let receipt = watch(harness.run("Book me a table")).await?;
    println!("\n{receipt}\n\n{}", harness.undo(receipt.run()).await?);
    Ok(())
}

#[tokio::test]
async fn a_table_that_exists_is_booked_once() {
    use harness_core::testing::{self, Kit};
    let kit = Kit::new(
        testing::builder()
            .state(Taken::default())
            .tool(book_table()),
    )
    .await;
    assert!(
        kit.call("book_table", json!({"table": 12}))
            .await
            .failure
            .is_some()
    );
    assert_eq!(
        kit.call("book_table", json!({"table": 2})).await.text,
        "Table 2 is booked."
    );
    assert!(
        kit.call("book_table", json!({"table": 2}))
            .await
            .text
            .contains("is taken")
    );
}
