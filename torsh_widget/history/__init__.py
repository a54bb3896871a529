"""A run's data in memory, with the rules for steps, repeats and restarts."""
