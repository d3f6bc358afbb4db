"""What to tell someone whose file is of no known format, and is perhaps a neighbour of the right one."""

import re
from typing import Any

from threadkeep._base.checks import short_repr
from threadkeep._base.json import MAX_DEPTH
from threadkeep._transfer.readers.lenient import objects, string

KNOWN = (
    "an export of ChatGPT, Claude, DeepSeek, LibreChat, Open WebUI or mem0, a log of Claude Code or Codex, "
    "OpenAI messages, fine-tuning JSONL, a LangChain or LlamaIndex history, or ShareGPT"
)

_LIBRECHAT_TEXT = re.compile(rb'\W*(sender"?,"?text"?,"?isCreatedByUser|Conversation\W+conversationId: )')
_PAGE = re.compile(rb"\W*<(!doctype html|html)", re.IGNORECASE)


def for_value(data: Any) -> str:
    if files := [each for each in objects(data, "data_files") if "export_url" in each]:
        # The links give away the account's data, so they are never quoted.
        names = [string(each, "filename") for each in files if "conversations" in string(each, "category", "filename")]
        wanted = ", ".join(repr(name[:80]) for name in names[:10] if name) or "each conversations zip"
        return (
            f"It is the manifest of a Claude export, which has links and no conversations. Download {wanted} by "
            "opening its export_url in a browser that is signed in to Claude, and import that. A link works only once."
        )
    keys = data.keys() if isinstance(data, dict) else set()
    if keys >= {"threadkeep", "user"}:
        return "It is a threadkeep export that was reformatted. Save it with one JSON object on each line."
    if keys & {"conversations_memory", "project_memories", "prompt_template"} or keys >= {"uuid", "email_address"}:
        return "It is a part of a Claude export that has no conversations. Import conversations.json, or its zip."
    if keys >= {"parentUuid", "sessionId"} or keys >= {"type", "payload"} or "leafUuid" in keys:
        return "It is from a coding agent's log that has no messages, or that no longer has one record to a line."
    if "export_files" in keys:
        return "It is the list of files in a ChatGPT export. Import the whole zip, or each conversations file."
    what = f"An object with the fields {short_repr(list(keys))}" if keys else short_repr(data)[:100]
    return f"{what} is in no known format. Import {KNOWN}."


def for_opening(opening: bytes) -> str | None:
    """For a file that is not JSON, by its first bytes."""
    if _LIBRECHAT_TEXT.match(opening):
        return "it is LibreChat's CSV, Markdown or text, which leave things out. Export the conversation as JSON"
    if _PAGE.match(opening):
        return "it is a web page. Import the export's zip, or its conversations.json"
    return None


def for_depth(text: str) -> str:
    """For JSON that is nested too deep to decode."""
    if '"isCreatedByUser"' in text:
        return "its messages are nested too deep. Export the conversation from LibreChat again, with Recursive off"
    return f"it is nested more than {MAX_DEPTH} levels deep. Flatten it"
