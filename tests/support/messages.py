"""Short ways to write messages."""


def system(text, **fields):
    return {"role": "system", "content": text, **fields}


def user(text, **fields):
    return {"role": "user", "content": text, **fields}


def assistant(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def calls(*ids, arguments="{}", **fields):
    made = [{"id": each, "type": "function", "function": {"name": "look_up", "arguments": arguments}} for each in ids]
    return {"role": "assistant", "content": None, "tool_calls": made, **fields}


def result(call_id, text="done"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def exchanges(amount, start=0):
    """Unrelated small exchanges, Chinese and English in turn."""
    made = []
    for n in range(start, start + amount):
        if n % 2:
            made += [user(f"What is {n} plus {n + 1}?"), assistant(f"That makes {2 * n + 1}.")]
        else:
            made += [user(f"{n}乘以三等于几？"), assistant(f"答案是{3 * n}。")]
    return made


def sent_text(messages):
    """All the text of a prompt."""
    contents = [message.get("content") or "" for message in messages]
    return "\n".join(c if isinstance(c, str) else "\n".join(part.get("text", "") for part in c) for c in contents)
