"""Tools for a model."""
