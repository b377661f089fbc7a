"""Runs a job: one driver, which numbers and commits, and on each machine a worker."""
