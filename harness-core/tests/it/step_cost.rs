//! A late step against an early one, by counts that do not depend on the machine.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    sync::{Arc, Mutex},
};

use harness_core::{
    Harness, Limits, Risk, async_trait,
    compaction::Compaction,
    json,
    model::{Model, ModelError, Reply, Request, Sink, Usage},
};

use crate::{disk::Disk, support::*};

thread_local! {
    /// The bytes that this thread has asked for, so tests that run meanwhile do not count.
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code, reason = "an allocator is an unsafe trait")]
// SAFETY: each call goes to `System` as it came, and the counter neither allocates nor has a destructor.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().wrapping_add(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

const STEPS: usize = 1000;

/// What was used between one request and the next.
#[derive(Clone, Copy)]
struct Cost {
    bytes_allocated: usize,
    records_read: usize,
    /// The messages that a client would have to encode, given its memo.
    messages_to_encode: usize,
    /// It stays level only if it comes from the last reported usage and not from a count of the whole history.
    input_bound: usize,
}

/// Writes, reads and acts at every step. Unlike a scripted model, it keeps no copy of its requests.
struct Meter(Disk, Arc<Mutex<Vec<Cost>>>);

#[async_trait]
impl Model for Meter {
    async fn reply(&self, request: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        let (mut costs, all) = (self.1.lock().unwrap(), request.messages.len());
        assert!(all >= 2 + 4 * costs.len(), "the history keeps growing");
        costs.push(Cost {
            bytes_allocated: ALLOCATED.take(),
            records_read: std::mem::take(&mut self.0.gauges().records_read),
            messages_to_encode: all
                - request
                    .memo
                    .unwrap()
                    .with(0, |known| std::mem::replace(known, all)),
            input_bound: request.input_bound() as usize,
        });
        let reply = write("a", &format!("{:04}", costs.len())).and_call("look", json!({"id": 1}));
        let reply = reply.and_call("book", json!({"id": 1}));
        Ok(reply.with_usage(Usage {
            input: 100,
            ..Usage::default()
        }))
    }
}

#[tokio::test]
async fn a_late_step_allocates_reads_and_encodes_no_more_than_an_early_one() {
    let (disk, files, costs) = (Disk::default(), Files::default(), Arc::default());
    let harness = Harness::builder(Meter(disk.clone(), Arc::clone(&costs)))
        .store(disk)
        .secret("hunter2 hunter2");
    let harness = harness
        .workspace(files.clone())
        .tool(files.tool())
        .tool(Log::default().tool("look", Risk::Read));
    let harness = harness.tool(Log::default().tool("book", Risk::Reversible));
    let harness = harness
        .compaction(Compaction::off())
        .limits(Limits::none().steps(STEPS as u64));
    harness.build().unwrap().run("Go").await.unwrap();

    // The median of fifty steps passes over the few at which a list doubles.
    let costs = costs.lock().unwrap();
    let around = |step: usize, measure: fn(&Cost) -> usize| {
        let mut counts: Vec<_> = costs[step - 25..step + 25].iter().map(measure).collect();
        *counts.select_nth_unstable(25).1
    };
    let assert_level = |what: &str, measure| {
        let (early, late) = (around(35, measure), around(STEPS - 25, measure));
        assert!(
            late <= early + early / 50,
            "{what}: {early} at first and {late} at last"
        );
    };
    assert!(around(35, |cost| cost.bytes_allocated) > 0);
    assert_level("bytes allocated", |cost| cost.bytes_allocated);
    assert_level("records read", |cost| cost.records_read);
    assert_level("messages to encode", |cost| cost.messages_to_encode);
    assert_level("the bound on input", |cost| cost.input_bound);
}
