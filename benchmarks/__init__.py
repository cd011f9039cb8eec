"""Speed and coverage, each beside its peer. docs/performance.md has the results."""
