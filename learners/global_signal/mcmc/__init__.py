"""MCMC on the exact likelihood of a global spectrum."""
