"""A run from opening its folders to committing, and resuming, replaying or undoing one."""
