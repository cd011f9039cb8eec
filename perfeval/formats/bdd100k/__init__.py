"""BDD100K, and other files in Scalabel's format."""
