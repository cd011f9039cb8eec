"""The steps between a config and results, without Hydra, MLflow or reports."""
