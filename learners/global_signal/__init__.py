"""Inference from the global signal."""
