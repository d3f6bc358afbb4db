"""Blocks for the parts and calls of a message that came in another format."""

import re

from threadkeep._base.blocks import Block, is_source_block
from threadkeep._base.json import parsed_arguments
from threadkeep._base.media import media_fields
from threadkeep._base.messages import call_parts, text_part
from threadkeep._context.normalize import placeholder

_DATA_URL = re.compile(r"data:([^;,]+);base64,")
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def call_block(call: Block) -> Block:
    name, arguments = call_parts(call)
    parsed = None if call["type"] == "custom" else parsed_arguments(arguments)
    return {
        "type": "tool_use",
        "id": call["id"],
        "name": name,
        "input": {"input": arguments} if parsed is None else parsed,
    }


def native_block(part: Block) -> Block:
    """Media that the API does not take become a placeholder."""
    if is_source_block(part):
        return part
    marker = {"cache_control": part["cache_control"]} if "cache_control" in part else {}
    if part["type"] == "text":
        return text_part(part["text"]) | marker
    fields = media_fields(part)
    url = str(fields.get("url") or fields.get("file_data") or fields.get("file_url"))
    if inline := _DATA_URL.match(url):
        source = {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
        if inline[1] in _IMAGE_TYPES or inline[1] == "application/pdf":
            return {"type": "image" if inline[1] in _IMAGE_TYPES else "document", "source": source} | marker
    elif url.startswith(("http://", "https://")):
        is_pdf = part["type"] == "file" and url.partition("?")[0].lower().endswith(".pdf")
        if is_pdf or part["type"] == "image_url":
            return {"type": "document" if is_pdf else "image", "source": {"type": "url", "url": url}} | marker
    return placeholder(part)
