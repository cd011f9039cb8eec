"""Where predictions come from: models, through one small interface and a cache, and files."""
