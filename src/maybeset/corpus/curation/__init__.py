"""What needs the whole input before any output: which copy stays, and the sizes of clusters."""
