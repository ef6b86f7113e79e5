"""Rows from datasets, in bounded memory."""
