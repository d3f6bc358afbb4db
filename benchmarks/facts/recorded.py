"""Answers that a model gave to the extractor's real requests, played back."""

import hashlib
import json
from difflib import get_close_matches
from pathlib import Path


class Recorded:
    """A function for `extractor=`. A request with no recorded message is written to the folder, and fails.

    Each message gets the notes that the model made on it, in whatever batch it comes. The labels of known facts are
    translated, so a change to the checks does not void the recording.
    """

    def __init__(self, folder):
        self.folder, self.unanswered, self._notes = Path(folder), [], {}
        for path in sorted(self.folder.glob("*.answer.json")):
            asked = json.loads(path.with_name(path.name.replace("answer", "request")).read_text("utf-8"))
            notes = json.loads(path.read_text("utf-8"))["facts"]
            texts = {each["id"]: each["text"] for each in (*asked["known"], *notes)}
            for message in asked["messages"]:
                self._notes[message["text"]] = [(note, texts) for note in notes if note["message"] == message["id"]]

    def __call__(self, request):
        asked, facts = json.loads(request[-1]["content"]), []
        if not any(message["text"] in self._notes for message in asked["messages"]):
            raise LookupError(f"{self._save(request[-1]['content'])} has no answer")
        labels = {fact["text"]: fact["id"] for fact in asked["known"]}
        for message in asked["messages"]:
            for note, texts in self._notes.get(message["text"], ()):
                links = {name: _translated(note.get(name), texts, labels) for name in ("repeats", "replaces")}
                facts.append(note | links | {"id": f"f{len(facts) + 1}", "message": message["id"]})
                labels.setdefault(note["text"], facts[-1]["id"])
        return json.dumps({"facts": facts}, ensure_ascii=False)

    def _save(self, request):
        path = self.folder / f"{hashlib.sha256(request.encode()).hexdigest()[:12]}.request.json"
        self.folder.mkdir(parents=True, exist_ok=True)
        path.write_text(request + "\n", "utf-8")
        self.unanswered.append(path)
        return path


def _translated(recorded, texts, labels):
    """Today's labels for one recorded label, or for a list of them."""
    found = []
    for was in filter(None, map(texts.get, recorded if isinstance(recorded, list) else [recorded])):
        alike = [text for text in labels if text in was or was in text] or get_close_matches(was, labels)
        found += [labels[text] for text in alike[:1]]
    return found
