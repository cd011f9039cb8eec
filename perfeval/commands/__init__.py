"""One thin module per command, and their way through Hydra."""
