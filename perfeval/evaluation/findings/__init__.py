"""The search for the subsets where a model is worst."""
