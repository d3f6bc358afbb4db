"""What a summariser is asked. Nothing here does I/O."""
