"""The local page of `perfeval explore`."""
