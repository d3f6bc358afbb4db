"""Finding and quoting old messages, with no I/O.

`model` reads sentences, and `index` holds an owner's words and sentences. A recall then goes through `request`,
`candidates`, `rank` with its `signals`, `choose` with its `endings`, and `quote`. `wishes` finds the standing wishes,
and `steps` recalls within a tool loop. `_engine.recall` runs them.
"""
