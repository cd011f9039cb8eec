"""Each format's labels and predictions, read into the tables of `core`."""
