"""Each module here has an `app` with one or more commands.

All are imported at start-up, so they import NumPy-heavy or Arrow code inside their functions.
"""
