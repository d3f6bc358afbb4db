"""What the sentence model says of a text. `training/README.md` defines each label."""

PERSONAL_KINDS = ("identity", "people", "limit", "taste", "situation")
WORK_KINDS = ("rule", "note", "promise")
STATEMENT_KINDS = (*PERSONAL_KINDS, *WORK_KINDS)
KINDS = (
    *STATEMENT_KINDS,
    *("wish", "unwish", "forget", "task", "chat", "fiction", "paste", "draft", "roleplay", "endplay"),
)
"""What a sentence is. Their probabilities add up to 1."""

FLAGS = ("change", "private", "leans")
"""It tells of a change, it is a confidence, or it needs the sentence before it. Each has its own probability."""

LABELS = (*KINDS, *FLAGS)
NEEDS = ("nothing", "lookup", "list", "advice", "profile", "resume")
"""What a request needs from the past. Their probabilities add up to 1."""

PLACE = {label: place for place, label in enumerate(LABELS)}
STATEMENTS, PERSONAL, WORK = (slice(0, 8), slice(0, 5), slice(5, 8))
"""The places of those kinds among the labels."""
