//! How much `read_file` shows, and pictures.

use harness_core::{
    Harness, Status,
    compaction::Compaction,
    json,
    model::{Image, Message, ModelError, ModelErrorKind, Reply, Request},
    testing::{Kit, Scripted},
};
use harness_tools::files;

use crate::scene::*;

fn numbered(lines: usize) -> String {
    (1..=lines).map(|line| format!("{line:>39}\n")).collect()
}

/// As much of a PNG file as says what it is.
fn png(width: u32, height: u32) -> Vec<u8> {
    let start = b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR";
    let size = [width.to_be_bytes(), height.to_be_bytes()].concat();
    [&start[..], &size, b"\x08\x02\0\0\0"].concat()
}

#[tokio::test]
async fn two_thousand_lines_come_whole() {
    let scene = Scene::new(&[("f", &numbered(2000))]);
    assert_eq!(ok(&scene.kit().await, read("f")).await, numbered(2000));
}

#[tokio::test]
async fn pages_fit_a_small_window_and_lead_through_the_whole_file() {
    let scene = Scene::new(&[("f", &numbered(2000))]);
    let small = Compaction::default().window(8000);
    for (builder, room) in [
        (scene.builder(&[]).compaction(small), 8000),
        (scene.builder(&[]).result_bytes(20_000), 20_000),
    ] {
        let kit = Kit::new(builder).await;
        let mut whole = String::new();
        let mut start = Some(1);
        while let Some(first) = start {
            let args = json!({"path": "f", "start": first, "end": 2000});
            let page = ok(&kit, ("read_file", args)).await;
            let (heading, lines) = page.split_once('\n').unwrap();
            let next = heading.split_once("start=");
            start = next.map(|(_, next)| next.trim_end_matches(']').parse::<u32>().unwrap());
            assert!(page.len() <= room && (start.is_none() || page.len() > room - 200));
            whole += lines;
        }
        assert_eq!(whole, numbered(2000));
    }
}

#[tokio::test]
async fn a_negative_line_counts_from_the_end() {
    let scene = Scene::new(&[("f", "a\nb\nc\n")]);
    let kit = scene.kit().await;
    for (start, end, shown) in [
        (-1, 9, "[Lines 3-3 of 3]\nc\n"),
        (2, -1, "[Lines 2-3 of 3]\nb\nc\n"),
        (i64::MIN, i64::MAX, "a\nb\nc\n"),
    ] {
        let args = json!({"path": "f", "start": start, "end": end});
        assert_eq!(ok(&kit, ("read_file", args)).await, shown);
    }
}

#[tokio::test]
async fn a_line_that_no_page_holds_is_left_to_read_result() {
    let scene = Scene::new(&[("f", &"x".repeat(500_000))]);
    let shown = ok(&scene.kit().await, read("f")).await;
    assert!(shown.len() <= 16 << 10 && shown.contains("call read_result"));
}

#[tokio::test]
async fn a_picture_is_shown_as_an_image_whatever_its_name() {
    let scene = Scene::new(&[("text.png", "GIF89a is a format.\n")]);
    let kit = scene.kit().await;
    let jpeg = b"\xff\xd8\xff\xc0\0\x11\x08\0\x02\0\x03\x03\x01\x22\0\x02\x11\x01\x03\x11\x01";
    let webp = b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\x02\0\0\x01\0\0";
    for (kind, bytes) in [
        ("image/png", &png(3, 2)[..]),
        ("image/jpeg", jpeg),
        ("image/gif", b"GIF89a\x03\0\x02\0\0\0\0;"),
        ("image/webp", webp),
    ] {
        scene.write("shot", bytes);
        let called = kit.call("read_file", json!({"path": "shot"})).await;
        assert!(
            called.text.contains("picture of 3 x 2 pixels"),
            "{called:?}"
        );
        assert_eq!(called.images, [Image::new(kind, bytes)]);
    }
    assert_eq!(ok(&kit, read("text.png")).await, "GIF89a is a format.\n");
}

#[tokio::test]
async fn a_picture_that_cannot_be_sent_is_refused_with_the_reason() {
    let scene = Scene::new(&[]);
    let kit = Kit::new(scene.builder(&[]).secret("swordfish-1234")).await;
    for (bytes, why) in [
        (png(8001, 1), "over the limit of 8000 pixels"),
        ([png(1, 1), vec![0; 4 << 20]].concat(), "3932160 bytes"),
        (png(1, 1)[..18].into(), "damaged"),
        ([png(1, 1), "swordfish-1234".into()].concat(), "a secret"),
    ] {
        scene.write("shot.png", bytes);
        refused(&kit, read("shot.png"), why).await;
    }
}

#[tokio::test]
async fn a_binary_file_can_be_replaced_once_it_was_read() {
    let scene = Scene::new(&[("f", "a\0b")]);
    let kit = scene.kit().await;
    refused(&kit, write("f", "text\n"), "Read it with `read_file`").await;
    refused(&kit, read("f"), "is binary").await;
    ok(&kit, write("f", "text\n")).await;
    assert_eq!(scene.read("f"), "text\n");
}

async fn look_with(refuses: fn(&Request<'_>) -> bool) -> (Status, Scripted) {
    let scene = Scene::new(&[]);
    scene.write("shot.png", png(3, 2));
    let model = Scripted::from_fn(move |index, request| match index {
        0 => Ok(Reply::call("read_file", json!({"path": "shot.png"}))),
        _ if refuses(request) => Err(ModelError::new(ModelErrorKind::BadRequest, "no")),
        _ => Ok(Reply::text("Done.")),
    });
    let harness = Harness::builder(model.clone())
        .workspace(scene.folder.clone())
        .tools(files::read_only())
        .build()
        .unwrap();
    (harness.run("Look").await.unwrap().status(), model)
}

#[tokio::test]
async fn a_model_that_takes_no_images_is_told_so_and_goes_on() {
    let (status, model) = look_with(|request| {
        let mut messages = request.messages.iter();
        messages.any(|it| matches!(it, Message::Tool(result) if !result.content.images.is_empty()))
    })
    .await;
    assert_eq!(status, Status::Unverified);
    let told = model.requests()[2].last_text();
    assert!(told.contains("You cannot see the image"), "{told}");
}

#[tokio::test]
async fn a_request_that_is_refused_without_its_images_too_stops_the_run() {
    let (status, model) = look_with(|_| true).await;
    assert_eq!(status, Status::Stopped);
    assert_eq!(model.requests().len(), 3);
}
