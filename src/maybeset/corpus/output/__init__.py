"""Where kept records go, and what keeps a run from harming what is there."""
