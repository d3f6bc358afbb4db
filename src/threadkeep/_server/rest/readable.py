"""A message for people to read, taken apart as prompts and search take it."""

from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from threadkeep._base.json import readable_json
from threadkeep._base.messages import RESULTS, Message, call_fields, text_of, with_reasoning_apart

_LONGEST, _MOST_TOKENS, _DEEPEST = 32_000, 10_000, 20
# HTML and link definitions stay text, since rendering them would hide words that the model reads.
_PARSER = MarkdownIt("js-default", {"maxNesting": _DEEPEST}).disable("reference")


def readable(message: Message) -> Message | None:
    """With inline reasoning apart, JSON's escapes spelled out, and its text's `markdown`. None if that adds nothing."""
    shown = dict(with_reasoning_apart(message))
    if (tree := shown["role"] != "tool" and _markdown(text_of(shown))) or "markdown" in shown:
        shown["markdown"] = tree or None
    if shown.get("tool_calls"):
        shown["tool_calls"] = [_readable_call(call) for call in shown["tool_calls"]]
    results = "content" if shown["role"] == "tool" else RESULTS
    if isinstance(shown.get(results), str):
        shown[results] = readable_json(shown[results])
    elif shown["role"] == "tool":
        shown["content"] = [_readable_part(part) for part in shown["content"]]
    return None if shown == message else shown


def _markdown(text: str) -> list[Any] | None:
    """A tree of strings and `[tag, attributes, *children]`. None for plain text, and for what is too long or deep."""
    blocks = _PARSER.parse(text) if len(text) <= _LONGEST else []
    for token in (tokens := list(blocks)):
        tokens += token.children or ()
    is_plain = all(each.tag in ("", "p", "br") for each in tokens)
    is_too_much = len(tokens) > _MOST_TOKENS or any(each.level >= _DEEPEST - 1 for each in tokens)
    return None if is_plain or is_too_much else _node(SyntaxTreeNode(blocks))


def _node(node: SyntaxTreeNode) -> list[Any]:
    children = [each.content if each.type == "text" else _node(each) for each in node.children]
    tag = "" if node.is_root else "pre" if node.type in ("fence", "code_block") else node.tag
    return [tag, {} if node.is_root else node.attrs, *(children or [node.content])]


def _readable_call(call: dict[str, Any]) -> dict[str, Any]:
    kind, field = call_fields(call)
    return call | {kind: call[kind] | {field: readable_json(call[kind][field])}}


def _readable_part(part: dict[str, Any]) -> dict[str, Any]:
    return part | {"text": readable_json(part["text"])} if part["type"] == "text" else part
