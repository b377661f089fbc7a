"""The rules by which documents are removed, with one module for each kind of step."""
