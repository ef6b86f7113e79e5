"""Turning a recipe into shards, on a Dask cluster."""
