"""Each module here has an `app` with one or more commands. `main.py` lists them."""
