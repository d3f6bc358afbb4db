"""Measurements of threadkeep, and the data they run on."""
