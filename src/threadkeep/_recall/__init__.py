"""How old messages are indexed, ranked and quoted. Nothing here does I/O."""
