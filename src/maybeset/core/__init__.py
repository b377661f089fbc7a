"""What all structures share: keys, nulls, secrets, locks, shared files, clocks and loading."""
