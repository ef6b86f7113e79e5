"""What users ask for: fit, evaluate, tune, compare and answer. None of it knows which probe it has."""
