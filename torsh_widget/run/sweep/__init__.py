"""Many runs at once: which there are, and a row of settings and results for each."""
