"""What is particular to the forest: its prior, its training campaigns, and its answers."""
