"""Stores. One SQL implementation runs on each database."""
