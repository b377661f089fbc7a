"""The compiled modules: one for each file in native/modules."""
