"""An agent that remembers: one plain generator of a turn, and the ways to run it."""
