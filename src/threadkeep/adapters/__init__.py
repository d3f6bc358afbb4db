"""threadkeep for agents built on a framework. Each adapter is an optional extra."""
