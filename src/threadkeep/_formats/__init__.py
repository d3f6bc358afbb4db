"""Files in and out: other programs' histories, and our own exports."""
