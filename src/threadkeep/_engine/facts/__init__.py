"""Learning, remembering, loading, showing and forgetting a user's facts. `_facts` has the logic."""
