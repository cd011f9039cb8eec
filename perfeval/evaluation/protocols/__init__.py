"""A module per protocol. Its `views(inputs)` gives a `Protocol`, or an `Absent`, for each view."""
