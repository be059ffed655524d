"""One script for each source of data."""
