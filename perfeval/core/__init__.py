"""Errors, geometry, schemas, data sets, taxonomies and settings. It reads no file."""
