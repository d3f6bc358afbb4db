"""A scripted extractor: it makes the claims that it was given about any message that it is shown."""

import json


def claim(quote, text=None, **fields):
    """`repeats` and `replaces` name known facts by their text: one, or a list."""
    return {"quote": quote, "text": text or quote, **fields}


def _listed(value):
    return value if isinstance(value, list) else [value]


class Claims:
    """A function for `extractor=`. `script` maps a part of a message to the claims to make about it."""

    def __init__(self, script):
        self.script, self.requests = script, []

    def __call__(self, request):
        self.requests.append(asked := json.loads(request[-1]["content"]))
        labels = {fact["text"]: fact["id"] for fact in asked["known"]}
        facts = []
        for message in asked["messages"]:
            for part, claims in self.script.items():
                for each in _listed(claims) if part in message["text"] else ():
                    links = {
                        name: [labels.get(text) for text in _listed(each[name])]
                        for name in ("repeats", "replaces")
                        if name in each
                    }
                    facts.append({"id": f"f{len(facts) + 1}", "message": message["id"], **each, **links})
                    labels.setdefault(each["text"], facts[-1]["id"])
        return json.dumps({"facts": facts})


def say(memory, *texts, user="ann", session="monday", **options):
    """Add each text with a reply, and finish learning. Returns the ids of the user's messages."""
    chat, ids = memory.session(session, user=user), []
    for text in texts:
        chat.add(text if isinstance(text, dict) else {"role": "user", "content": text}, **options)
        ids.append(chat.entries()[-1].id)
        chat.add({"role": "assistant", "content": "OK."}, **options)
    assert memory.flush()
    return ids


def texts(memory, user="ann", **options):
    return [fact.text for fact in memory.facts(user=user, **options)]
