"""One ChatGPT message as the user saw it: its content, and all that its metadata adds."""

from collections import Counter
from typing import Any

from threadkeep._codecs.fields import Record, expect, part
from threadkeep._transfer.readers import shown
from threadkeep._transfer.readers.chatgpt.markup import Markup
from threadkeep._transfer.readers.lenient import inside, listed, objects, parsed, string
from threadkeep._transfer.readers.shown import link, mark, paragraphs, quoted, site

_TEXT_FIELDS = ("text", "result", "user_profile", "user_instructions")
_MARKED_UP = ("assistant", "tool")
# Every key of a message's metadata that can add to what is seen.
_DRAWN_FROM = frozenset(
    """model_dil_v2 user_context_message_data aggregate_result targeted_reply targeted_reply_label image_gen_title
    attachments image_results ada_visualizations canvas chatgpt_sdk search_queries search_result_groups
    content_references citations""".split()
)


def plain_text(content: Record, left_out: Counter[str]) -> str:
    """The content alone, markup and all. Stored keys are made from this, so what it gives must never change."""
    texts = [part(content, key, str) for key in _TEXT_FIELDS]
    for piece in part(content, "parts", list):
        if isinstance(piece, str):
            texts.append(piece)
        elif piece is None:
            continue
        elif text := part(expect(piece, "a part", dict), "text", str):
            texts.append(text)
        else:
            kind = part(piece, "content_type", str)
            texts.append("[image]" if "image" in kind else "[audio]" if "audio" in kind else "[attachment]")
            left_out[shown.FILES] += 1
    return "\n".join(filter(None, texts))


def seen_text(item: Record, plain: str, left_out: Counter[str]) -> str:
    role, content, metadata = inside(item, "author", "role"), item.get("content"), part(item, "metadata", dict)
    if metadata.keys().isdisjoint(_DRAWN_FROM) and inside(content, "content_type") == "text":  # Most messages.
        return Markup({}, left_out).render(plain, brackets=role == "assistant") if role in _MARKED_UP else plain
    text = string(metadata.get("model_dil_v2"), "fallbackMarkdown") or plain or _kept_in_metadata(metadata)
    if role in _MARKED_UP:
        text = Markup(metadata, left_out).render(text, brackets=role == "assistant")
    return paragraphs(
        quoted(string(metadata, "targeted_reply", "targeted_reply_label")),
        link(string(content, "title"), string(content, "url")),  # Of a page that the browser tool quotes.
        text,
        string(metadata, "image_gen_title"),
        *_files(content, metadata, left_out),
        *_panels(metadata, left_out),
        _more_sources(metadata, text),
    )


def report(metadata: Record, left_out: Counter[str]) -> str:
    """A Deep Research report. It is in no node of the tree, only in the state of the widget that showed it."""
    state = inside(metadata, "chatgpt_sdk", "widget_state")
    if state is None:
        return ""
    message = inside(parsed(state) if isinstance(state, str) else state, "report_message")
    text = "\n".join(each for each in listed(inside(message, "content"), "parts") if isinstance(each, str))
    own = inside(message, "metadata")
    return Markup(own if isinstance(own, dict) else {}, left_out).render(text)


def searched(metadata: Record) -> list[dict[str, str]]:
    """The pages in the panel of search results."""
    entries = [entry for group in objects(metadata, "search_result_groups") for entry in objects(group, "entries")]
    return [{"title": string(each, "title"), "url": url} for each in entries if (url := string(each, "url"))]


def _kept_in_metadata(metadata: Record) -> str:
    """Custom instructions and a program's output, where the content is empty."""
    about, run = metadata.get("user_context_message_data"), metadata.get("aggregate_result")
    printed = "".join(string(each, "text") for each in objects(run, "messages"))
    instructions = (string(about, "about_user_message"), string(about, "about_model_message"))
    return paragraphs(*instructions, printed, string(run, "final_expression_output"))


def _files(content: Any, metadata: Record, left_out: Counter[str]) -> list[str]:
    """Marks for uploads and for pictures that were drawn or found, but not for those that the content has marked."""
    marked = {string(piece, "asset_pointer").rpartition("/")[2] for piece in objects(content, "parts")} - {""}
    uploads = [each for each in objects(metadata, "attachments") if string(each, "id") not in marked]
    plots = [each for each in objects(metadata.get("aggregate_result"), "messages") if each.get("image_url")]
    marks = [
        *(mark("file", string(each, "name")) for each in uploads),
        *(mark("image", string(each, "title")) for each in plots + objects(metadata, "image_results")),
    ]
    left_out.update(shown.FILES for _ in marks)
    return marks


def _panels(metadata: Record, left_out: Counter[str]) -> list[str]:
    """Marks for what was drawn beside the text: tables and charts, a canvas, an app and searches."""
    drawn = objects(metadata, "ada_visualizations")
    marks = [mark(string(each, "type") or "chart", string(each, "title")) for each in drawn]
    if title := string(metadata.get("canvas"), "title"):
        marks.append(mark("canvas", title))
    if app := string(metadata.get("chatgpt_sdk"), "resource_name"):
        marks.append(mark("app", app))
    left_out.update(shown.WIDGETS for _ in marks)
    if queries := [string(each, "q") for each in objects(metadata, "search_queries")]:
        marks.append(mark("searched for", *queries))
    if pages := searched(metadata):
        marks.append(mark("search results", *(site(page["url"]) for page in pages)))
    return marks


def _more_sources(metadata: Record, text: str) -> str:
    """The sources under a reply that its text does not link to."""
    references = objects(metadata, "content_references")
    sources = [source for each in references for source in objects(each, "sources", "items")]
    sources += [page for each in references + sources for page in objects(each, "supporting_websites")]
    sources += [each.get("metadata", {}) for each in objects(metadata, "citations")]
    links = {link(string(each, "title", "name"), string(each, "url")): string(each, "url") for each in sources}
    missing = [each for each, url in links.items() if each not in text and not (url and url in text)]
    return mark("sources", *missing) if missing else ""
