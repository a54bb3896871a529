"""Where rows are kept: in memory, or in a file from which they are read again."""
