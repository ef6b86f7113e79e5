"""Inference from the 21-cm forest."""
