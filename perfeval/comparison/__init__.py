"""Run b against run a: changes with intervals, regressions by object, and the gate."""
