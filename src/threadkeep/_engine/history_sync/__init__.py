"""Keeping a session in step with a client that sends its history again, or tries a request again.

`sync` stores what is new in a resent history. `branches` finds the branch that it continues, and `align` pairs the two
histories, using `compare`. `side_requests` detects a request that is no part of the conversation, and `find_session`
finds a history's session. `exchange` stores one request and its reply. `references` and `responses` are for the
Responses API's items.
"""
