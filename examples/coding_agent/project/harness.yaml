# No model is named: the example gives a scripted one, or the one from --model.
limits: {cost: 0.05}
compaction: {turns: 20}
memory: {cap: 100, shown: 5}
rules: {strict: true}
git: write
policy:
  branches: [feature/*]
  commands:
    allow: [cargo test --test]   # the programs in tests/; any other command needs approval
    deny: [cargo test --lib, cargo test --doc]
