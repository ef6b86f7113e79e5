"""Probes: each folder names its parameters and arrays, and fills blocks of rows."""
