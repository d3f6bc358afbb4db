"""Vector indexes. An index holds entry ids and vectors, never text."""
