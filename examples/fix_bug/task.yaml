objective: Fix the coupon that is applied twice in `total`
inputs: [src/lib.rs]
deliverable: The fix, made in src/lib.rs with edit_file
done_when:
  - name: tests pass
    run: cargo test
    protect: [tests/**, Cargo.toml]
