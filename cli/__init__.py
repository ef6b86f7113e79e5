"""The fastsim and learners commands: parse, call, print."""
