"""Records as Claude Code and Codex write them."""

import json

AT = "2026-03-01T09:00:00.000Z"


class ClaudeLog:
    """Each record follows the one before, unless it is given a `parentUuid`. Each call returns its uuid."""

    def __init__(self, folder, session="s1", **shared):
        self.records = [{"type": "summary", "summary": "A title", "leafUuid": "elsewhere"}]
        self._shared = {"sessionId": session, "cwd": str(folder), "timestamp": AT, "isSidechain": False} | shared

    def add(self, kind, **fields):
        uuid, parent = f"r{len(self.records)}", self.records[-1].get("uuid")
        self.records.append({"type": kind, "uuid": uuid, "parentUuid": parent, **self._shared, **fields})
        return uuid

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def reply(self, block, id=None, **fields):
        content = [{"type": "text", "text": block} if isinstance(block, str) else block]
        message = {"id": id or f"msg_{len(self.records)}", "role": "assistant", "content": content}
        return self.add("assistant", message=message, **fields)

    def call(self, call_id, name="Bash", **fields):
        return self.reply({"type": "tool_use", "id": call_id, "name": name, "input": {}}, **fields)

    def result(self, call_id, text, **fields):
        return self.user([{"type": "tool_result", "tool_use_id": call_id, "content": text}], **fields)

    def turn(self, prompt, reply):
        self.user(prompt)
        return self.reply(reply)


class CodexLog:
    def __init__(self, folder, session="s1", **meta):
        self.records = []
        self.add("session_meta", {"id": session, "cwd": str(folder), "source": "cli", **meta})

    def add(self, kind, payload):
        self.records.append({"timestamp": AT, "ordinal": len(self.records), "type": kind, "payload": payload})

    def say(self, role, text, kind=None):
        content = [{"type": "output_text" if role == "assistant" else "input_text", "text": text}]
        about = {"internal_chat_message_metadata_passthrough": {"content_item_kinds": [kind]}} if kind else {}
        self.add("response_item", {"type": "message", "role": role, "content": content, **about})

    def call(self, call_id, output, name="shell", **fields):
        call = {"type": "function_call", "call_id": call_id, "name": name, "arguments": "{}"}
        self.add("response_item", call | fields)
        self.add("response_item", {"type": "function_call_output", "call_id": call_id, "output": output})

    def turn(self, prompt, reply):
        self.say("user", prompt, "user.text")
        self.add("event_msg", {"type": "user_message", "message": prompt})
        self.say("assistant", reply)


def written(log, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each, ensure_ascii=False) + "\n" for each in log.records), "utf-8")
    return path
