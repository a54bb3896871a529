"""The side that runs inside a training process. It imports nothing heavy and never harms the job."""
