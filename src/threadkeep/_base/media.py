"""What an image, a sound or a file costs in tokens. Providers differ, so these are estimates."""

import base64
import io
import math
from typing import Any

MEDIA = {
    "image_url": "image",
    "image": "image",
    "input_audio": "audio",
    "file": "file",
    "document": "file",
    "video_url": "video",
}

# GPT-4o's rule: shrink the image to these sides, then charge a base and so much a tile.
_MOST_LONG_SIDE, _MOST_SHORT_SIDE = 2048, 768
_BASE_TOKENS, _TILE_TOKENS, _TILE_SIDE = 85, 170, 512
_PATCH_SIDE = 28  # Claude's rule: a token a patch. Qwen and the newer GPT models charge about the same.
# As in 1920 x 1080. Many models shrink a larger photo, and counting it whole would keep it out of a small budget.
_MOST_PATCHES = 2691
_UNKNOWN_PIXELS = (1024, 1024)
_HEADER_CHARACTERS = 2**18  # A JPEG's size can follow a thumbnail and a colour profile.
_BYTES_A_TOKEN = {"wav": 1000, "mp3": 250}  # 32 tokens a second, at 16 kHz and at 64 kbit/s.
_FILE_BYTES_A_TOKEN = 40
_LEAST_FILE_TOKENS = 1500


def media_fields(part: dict[str, Any], key: str | None = None) -> dict[str, Any]:
    """The object that a part holds under `key`, by default its type. A bare value there is taken for its `url`."""
    body = part.get(key or part["type"])
    return body if isinstance(body, dict) else {"url": body}


def media_tokens(part: dict[str, Any]) -> int:
    fields = media_fields(part) if part["type"] in part else media_fields(part, "source")  # Chat's, or Anthropic's.
    data = str(fields.get("url") or fields.get("data") or fields.get("file_data") or "")
    kind = MEDIA[part["type"]]
    if kind == "image":
        return _image_tokens(data, fields.get("detail"))
    size = len(data) * 3 // 4  # In bytes, from base64.
    if kind == "audio":
        return 1 + size // _BYTES_A_TOKEN.get(str(fields.get("format")), _BYTES_A_TOKEN["mp3"])
    return max(_LEAST_FILE_TOKENS, size // _FILE_BYTES_A_TOKEN)


def _image_tokens(data: str, detail: object) -> int:
    """The higher of the two rules by which models charge, since the model is not known."""
    if detail == "low":
        return _BASE_TOKENS
    width, height = _pixels(data)
    if min(width, height) <= 0:
        width, height = _UNKNOWN_PIXELS
    scale = min(_MOST_LONG_SIDE / max(width, height), _MOST_SHORT_SIDE / min(width, height))
    tiles = _squares(width, height, scale, _TILE_SIDE)
    patches = _squares(width, height, 1, _PATCH_SIDE)
    return max(_BASE_TOKENS + _TILE_TOKENS * tiles, patches if detail == "original" else min(patches, _MOST_PATCHES))


def _pixels(data: str) -> tuple[int, int]:
    """The width and height of an image in base64, bare or in a data URL; -1 if they cannot be read."""
    import imagesize  # Here, since it is slow to import and most prompts have no image.

    start = data.find(",") + 1 if data.startswith("data:") else 0
    try:
        header = base64.b64decode(data[start : start + _HEADER_CHARACTERS])
        width, height = map(int, imagesize.get(io.BytesIO(header)))
    except (OverflowError, ValueError):
        return -1, -1
    return width, height


def _squares(width: int, height: int, scale: float, side: int) -> int:
    """How many squares cover the image, once it is shrunk by `scale` if that is below 1."""
    return math.prod(math.ceil(max(round(length * min(scale, 1)), 1) / side) for length in (width, height))
