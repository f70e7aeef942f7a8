objective: >-
  Test in tests/empty.rs that an empty cart costs nothing, and commit it.
  Leave the shipping fee alone, since the carrier sets it each January.
inputs: [src/lib.rs, notes/changes.md]
done_when:
  - name: the new test passes
    run: cargo test --test empty
  - changed: notes/changes.md
