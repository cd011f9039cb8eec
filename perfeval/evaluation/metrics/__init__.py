"""A module per family of metrics, each with a list `METRICS`."""
