"""What is kept of a history between processes, so that a later open reads only what is new."""
