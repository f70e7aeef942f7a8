objective: Make shipping free for orders of $50 or more
inputs: [src/lib.rs]
deliverable: A change that is ready for review
done_when:
  - name: tests pass
    run: cargo test
    protect: [tests/**, Cargo.toml]
  - name: review
    review: Does every order of $50 or more ship free, and no smaller one?
    reject_if: [a price is held in a float]
