//! A harness inside an axum service: a run's events are streamed, and a refund waits for an approval endpoint.
//!
//! The service has no sign-in. Yours takes the tenant, for `Harness::scoped`, and the approver's name from its own.

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{StatusCode, header::LOCATION},
    response::{IntoResponse, Response, Sse, sse::Event},
    routing::{get, post},
};
use clap::Parser;
use futures::StreamExt;
use harness_core::{
    Error, Harness, Model, Receipt, RequestId, Run, RunId, Value,
    approval::Signed,
    json,
    model::{Message, Reply},
    testing::Scripted,
    text::printable,
    tool,
};
use harness_examples::{Models, Result, serve};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    order: u64,
}

#[derive(serde::Deserialize)]
struct Ask {
    message: String,
}

fn service(model: impl Model) -> Result<Router> {
    // A tool that declares no risk is external, so each call waits for a person.
    let refund = tool("refund", "Refund an order", |Refund { order }| async move {
        format!("Order {order} is refunded.")
    });
    Ok(Router::new()
        .route("/runs", post(start))
        .route("/runs/{run}", get(receipt))
        .route("/runs/{run}/requests/{request}", post(answer))
        .with_state(Harness::builder(model).tool(refund).build()?))
}

type Handled<T> = std::result::Result<T, (StatusCode, String)>;

async fn start(State(harness): State<Harness>, Json(ask): Json<Ask>) -> Handled<Response> {
    stream(harness.run(ask.message)).await
}

async fn receipt(State(harness): State<Harness>, Path(run): Path<RunId>) -> Handled<Json<Receipt>> {
    harness.receipt(run).await.map(Json).map_err(refusal)
}

async fn answer(
    State(harness): State<Harness>,
    Path((run, request)): Path<(RunId, RequestId)>,
    Json(answer): Json<Signed>,
) -> Handled<Response> {
    harness
        .answer(&run, request, answer)
        .await
        .map_err(refusal)?;
    stream(harness.advance(run).when_free()).await
}

/// If the client goes away, the run goes on, and its receipt can be fetched later.
async fn stream(run: Run) -> Handled<Response> {
    let run = run.spawn().await.map_err(refusal)?;
    let location = [(LOCATION, format!("/runs/{}", run.id()))];
    Ok((
        location,
        Sse::new(run.map(|event| Event::default().json_data(event))),
    )
        .into_response())
}

fn refusal(error: Error) -> (StatusCode, String) {
    let status = match error {
        Error::Invalid(_) => StatusCode::BAD_REQUEST,
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Busy(_) | Error::Exists(_) | Error::NotOpen(..) => StatusCode::CONFLICT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, error.to_string())
}

/// Serves a harness on loopback, and calls it once as a client would.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    models: Models,
    /// Keeps serving afterwards.
    #[arg(long)]
    serve: bool,
}

#[tokio::main]
async fn main() -> Result {
    let args = Args::parse();
    args.models.announce();
    let host = serve(service(args.models.or(script())?)?).await?;

    let (run, _) = post_json(&host, "/runs", json!({"message": "Refund order 7"})).await?;
    for request in open_requests(&host, &run).await? {
        post_json(
            &host,
            &request,
            json!({"answer": "approve", "by": "the example"}),
        )
        .await?;
    }
    if args.serve {
        println!("Try: curl -N http://{host}/runs --json '{{\"message\": \"Refund order 7\"}}'");
        std::future::pending::<()>().await;
    }
    Ok(())
}

fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().build()
}

/// Prints the events as they come. Returns the run's address and all of the events.
async fn post_json(host: &str, path: &str, body: Value) -> Result<(String, String)> {
    println!("\n== POST {path} {body}");
    let request = client()?
        .post(format!("http://{host}{path}"))
        .header("content-type", "application/json");
    let mut response = request
        .body(body.to_string())
        .send()
        .await?
        .error_for_status()?;
    let run = response
        .headers()
        .get(LOCATION)
        .ok_or("no run was named")?
        .to_str()?
        .to_owned();
    let mut events = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        println!(
            "{}",
            printable(
                String::from_utf8_lossy(&chunk)
                    .replace("\n\n", "\n")
                    .trim_end()
            )
        );
        events.extend(chunk);
    }
    Ok((run, String::from_utf8(events)?))
}

/// The addresses at which the run's requests are answered.
async fn open_requests(host: &str, run: &str) -> Result<Vec<String>> {
    let response = client()?
        .get(format!("http://{host}{run}"))
        .send()
        .await?
        .error_for_status()?;
    let receipt: Value = response.text().await?.parse()?;
    let requests = receipt["waiting_for"].as_array().into_iter().flatten();
    Ok(requests
        .map(|request| format!("{run}/requests/{}", request["id"]))
        .collect())
}

/// Asks to refund order 7, whatever it is told, and then repeats the result.
fn script() -> Scripted {
    Scripted::from_fn(|_, request| match request.messages.last() {
        Some(result @ Message::Tool(_)) => Ok(Reply::text(result.text())),
        _ => Ok(Reply::call("refund", json!({"order": 7}))),
    })
}

#[tokio::test]
async fn a_refund_waits_for_the_endpoint_and_its_approval_is_good_once() -> Result {
    let host = serve(service(script())?).await?;
    let (run, events) = post_json(&host, "/runs", json!({"message": "Refund order 7"})).await?;
    assert!(events.contains(r#"data: {"event":"asked""#) && !events.contains("is refunded"));

    let requests = open_requests(&host, &run).await?;
    let approve = || post_json(&host, &requests[0], json!({"answer": "approve"}));
    assert!(approve().await?.1.contains("Order 7 is refunded."));
    assert!(format!("{:?}", approve().await).contains("409 Conflict"));
    assert!(format!("{:?}", open_requests(&host, "/runs/unknown").await).contains("404 Not Found"));
    Ok(())
}
