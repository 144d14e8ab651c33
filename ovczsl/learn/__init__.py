"""The default learner. It needs no torch: `docs/architecture.md` explains its steps."""
