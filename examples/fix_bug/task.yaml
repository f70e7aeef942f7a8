objective: Fix the coupon that is applied twice
inputs: [src/lib.rs]
done_when:
  - name: tests pass
    run: cargo test
    protect: [tests/**, Cargo.toml]
