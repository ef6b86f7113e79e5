"""Learners that serve any probe, and their training loop."""
