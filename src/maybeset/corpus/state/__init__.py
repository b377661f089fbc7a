"""What a run stores, so that it can resume and later runs can remember it."""
