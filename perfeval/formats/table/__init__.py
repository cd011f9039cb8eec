"""In-house data as CSV or Parquet tables."""
