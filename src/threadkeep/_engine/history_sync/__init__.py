"""Keeping a session in step with a client that sends its history again, or tries a request again.

`sync` stores what is new in a resent history. `branches` finds the branch that it goes on from, and has `align` pair
the two, which `compare`s their messages. `side_requests` knows a request that is no part of the conversation, and
`find_session` which session a history belongs to. `exchange` stores one request and its reply. `references` and
`responses` are for the Responses API's items.
"""
