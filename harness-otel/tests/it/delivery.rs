use harness_core::{Harness, testing::Scripted};

use crate::{
    receiver::{Receiver, attribute, otel},
    scene::{delegate, greet},
};

const HEADERS: (&str, &str) = (
    "OTEL_EXPORTER_OTLP_HEADERS",
    "Authorization=Basic%20a2V5==, x-team = blue",
);

#[tokio::test]
async fn the_variables_are_honoured() {
    let receiver = Receiver::start();
    let base = format!("{}/api/otel/", receiver.url);
    let resource = (
        "OTEL_RESOURCE_ATTRIBUTES",
        "service.name=other,region=a%2Cb",
    );
    greet(&receiver.otel(&[
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &base),
        HEADERS,
        resource,
        ("OTEL_SERVICE_NAME", "shop"),
    ]))
    .await;
    let [(traces, body), (metrics, _)] = &receiver.requests()[..] else {
        panic!("{:?}", receiver.requests())
    };
    assert!(
        traces.starts_with("POST /api/otel/v1/traces ")
            && metrics.starts_with("POST /api/otel/v1/metrics ")
    );
    assert!(
        traces.contains("authorization: Basic a2V5==\r\n") && traces.contains("x-team: blue\r\n"),
        "{traces}"
    );
    assert_eq!(
        ["service.name", "region"].map(|key| attribute(&body["resourceSpans"][0]["resource"], key)),
        ["shop", "a,b"]
    );

    for (variable, requests) in [
        (("OTEL_SDK_DISABLED", "TRUE"), 0),
        (("OTEL_METRICS_EXPORTER", "none"), 1),
        (("OTEL_TRACES_SAMPLER", "parentbased_always_off"), 1),
        (("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1"), 3),
    ] {
        let receiver = Receiver::start();
        greet(&receiver.otel(&[variable])).await;
        assert_eq!(receiver.requests().len(), requests, "{variable:?}");
    }
}

#[test]
fn a_wrong_variable_is_named_and_a_key_is_not_quoted() {
    for variable in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer hunter2"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2%0D%0Aother: 1"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
    ] {
        let error = otel(None, &[variable]).unwrap_err().to_string();
        assert!(
            error.starts_with(variable.0) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_key_for_one_receiver_does_not_go_to_another() {
    let theirs = Receiver::start();
    let ours = Receiver::start();
    greet(
        &otel(
            Some(&ours.url),
            &[("OTEL_EXPORTER_OTLP_ENDPOINT", &theirs.url), HEADERS],
        )
        .unwrap(),
    )
    .await;
    assert_eq!((theirs.requests().len(), ours.spans().len()), (0, 2));
    assert!(!format!("{:?}", ours.requests()).contains("a2V5"));
}

#[tokio::test]
async fn a_busy_receiver_is_tried_again_and_what_is_lost_is_reported() {
    let receiver = Receiver::start();
    let otel = receiver.otel(&[("OTEL_BSP_SCHEDULE_DELAY", "600000")]);
    let export = async |replies: &[(u16, &'static str)]| {
        receiver.reply(replies.iter().copied());
        greet(&otel).await;
        otel.flush()
            .map_err(|error| error.to_string().replace(&receiver.url, ""))
    };
    assert_eq!(export(&[(503, ""), (429, "")]).await, Ok(()));
    assert_eq!(
        export(&[(401, "")]).await.unwrap_err(),
        "2 spans were not exported: /v1/traces: HTTP 401 Unauthorized"
    );
    let partly = r#"{"partialSuccess": {"rejectedSpans": "1", "errorMessage": "too old"}}"#;
    assert_eq!(
        export(&[(200, partly)]).await.unwrap_err(),
        "1 span was not exported: /v1/traces: too old"
    );
    // A receiver that takes only traces is no fault.
    assert_eq!(export(&[(200, ""), (404, "")]).await, Ok(()));
}

#[tokio::test]
async fn the_queue_is_bounded() {
    let receiver = Receiver::start();
    let otel = receiver.otel(&[
        ("OTEL_BSP_MAX_QUEUE_SIZE", "3"),
        ("OTEL_BSP_SCHEDULE_DELAY", "600000"),
    ]);
    delegate(&otel).await;
    assert_eq!(
        otel.flush().unwrap_err().to_string(),
        "10 spans were not exported: the queue is full"
    );
    assert_eq!(receiver.spans().len(), 3);
}

#[tokio::test]
async fn a_receiver_that_never_answers_holds_up_no_run_and_a_flush_ends() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let otel = otel(Some(&url), &[("OTEL_EXPORTER_OTLP_TIMEOUT", "200")]).unwrap();
    greet(&otel).await;
    assert!(
        otel.flush()
            .unwrap_err()
            .to_string()
            .contains("not exported")
    );
}

#[tokio::test]
async fn large_spans_are_sent_in_requests_of_about_a_mebibyte() {
    let receiver = Receiver::start();
    let content = ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    let otel = receiver.otel(&[
        content,
        ("OTEL_BSP_SCHEDULE_DELAY", "600000"),
        ("OTEL_METRICS_EXPORTER", "none"),
    ]);
    let model = Scripted::from_fn(|_, _| Ok("Hello".into()));
    let harness = Harness::builder(model)
        .tracer(otel.tracer())
        .build()
        .unwrap();
    for _ in 0..50 {
        harness.run("word ".repeat(3000)).await.unwrap();
    }
    otel.flush().unwrap();
    assert_eq!(receiver.requests().len(), 2);
    assert_eq!(receiver.spans().len(), 100);
}

#[tokio::test]
async fn nothing_is_sent_once_the_handle_is_dropped() {
    let receiver = Receiver::start();
    let otel = receiver.otel(&[
        ("OTEL_BSP_SCHEDULE_DELAY", "1"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "1"),
    ]);
    let harness = Harness::builder(Scripted::new(["Hello"]))
        .tracer(otel.tracer())
        .build()
        .unwrap();
    drop(otel);
    harness.run("Go").await.unwrap();
    drop(harness);
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert_eq!(receiver.requests(), []);
}

/// The exporter reads the process's own variables, so this runs itself again in a process that has them.
#[test]
fn the_exporter_adds_no_header_from_the_process_environment() {
    let test = "delivery::a_key_for_one_receiver_does_not_go_to_another";
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child
        .args(["--exact", test])
        .env(HEADERS.0, HEADERS.1)
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"),
        "{output:?}"
    );
}
