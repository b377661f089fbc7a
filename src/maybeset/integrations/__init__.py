"""maybeset inside other systems. Each module imports the library that it serves."""
