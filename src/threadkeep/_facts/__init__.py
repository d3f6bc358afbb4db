"""Facts, with no I/O.

Learning goes through `request`, `evidence` with its `wording`, and `merge`. `index` ranks a user's facts, and `picture`
is their one way into a prompt. `_engine.facts` runs them against a store.
"""
