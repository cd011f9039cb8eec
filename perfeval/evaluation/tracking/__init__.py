"""The scores of a tracker's identities."""
