"""One suite that every structure must pass. To enrol a structure, add a module to `kinds/`."""
