"""Ultralytics' data sets and text results."""
