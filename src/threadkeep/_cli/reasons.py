"""Why a message was recalled, in a few words."""

from threadkeep._records import Hit

SOURCES = {
    "standing_wish": "standing wish",
    "standing_rule": "rule of the work",
    "ending": "ends an earlier statement",
    "context": "says what another is about",
    "last_conversation": "last conversation",
    "step": "needed by a step",
}

MATCHES = {
    "shared words": ("words", "best_words", "all_words", "coverage", "rare_word"),
    "first mention": ("first_mention",),
    "nearby words": ("passage",),
    "answers a match": ("answer",),
    "follows a match": ("sequel",),
    "its conversation": ("episode",),
    "linked to a match": ("second_hop",),
    "same subject": ("same_subject",),
    "said at that time": ("period",),
    "mentions that time": ("names_period",),
    "gives a time": ("gives_time",),
    "gives a number": ("gives_number",),
    "close by the embedder": ("embedder",),
    "exact phrase": ("exact_match",),
}
"""The signals behind each phrase. Those for meaning favour nearly every hit, so they tell least about one."""

_STRONG = 1.0  # In log-odds.


def why_recalled(hit: Hit) -> str:
    """The hit's source. For a match, also its strongest kind of signal."""
    if source := next((words for name, words in SOURCES.items() if name in hit.reasons), None):
        return source
    shares = {words: sum(hit.reasons.get(name, 0) for name in names) for words, names in MATCHES.items()}
    strongest = max(shares, key=shares.__getitem__)
    return f"match: {strongest if shares[strongest] >= _STRONG else 'close in meaning'}"
