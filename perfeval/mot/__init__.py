"""Trackers, and the scores of their identities."""
