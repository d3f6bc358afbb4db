"""How a prompt is built from loaded history. Nothing here does I/O."""
