"""Hydra configs. A package, so that Hydra finds them in an installed wheel."""
