"""The ways to take a run's inputs through reading, judging and writing."""
