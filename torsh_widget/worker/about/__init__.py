"""What a job tells that belongs to no step: its summary, later settings, definitions, and what made it."""
