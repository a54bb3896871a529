"""Sampling the lines that the training thread and a loader's workers are at."""
