"""Readers that turn a data set into a table of frames and a table of objects."""
