"""What the text formats share: reading a file in chunks, and copying it with changes."""
