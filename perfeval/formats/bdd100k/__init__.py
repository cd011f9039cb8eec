"""BDD100K's labels and predictions, in Scalabel's JSON."""
