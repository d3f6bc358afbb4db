"""What an image, a sound or a file costs in tokens. Providers differ, so these are estimates."""

import base64
import io
import math
from typing import Any

import imagesize

MEDIA = {"image_url": "image", "image": "image", "input_audio": "audio", "file": "file", "video_url": "video"}

_BASE, _TILE = 85, 170
_LARGEST_IMAGE = _BASE + 8 * _TILE
_HEADER_CHARACTERS = 2**18  # A JPEG's size can follow a thumbnail and a colour profile.
_BYTES_A_TOKEN = {"wav": 1000, "mp3": 250}  # 32 tokens a second, at 16 kHz and at 64 kbit/s.
_FILE_BYTES_A_TOKEN = 40
_LEAST_FOR_A_FILE = 1500


def media_tokens(part: dict[str, Any]) -> int:
    body = part.get(part["type"], part.get("source"))
    fields = body if isinstance(body, dict) else {"url": body}
    data = str(fields.get("url") or fields.get("data") or fields.get("file_data") or "")
    kind = MEDIA[part["type"]]
    if kind == "image":
        return _BASE if fields.get("detail") == "low" else _image_tokens(data)
    size = len(data) * 3 // 4
    if kind == "audio":
        return 1 + size // _BYTES_A_TOKEN.get(str(fields.get("format")), _BYTES_A_TOKEN["mp3"])
    return max(_LEAST_FOR_A_FILE, size // _FILE_BYTES_A_TOKEN)


def _image_tokens(url: str) -> int:
    """OpenAI's tile rule. An image whose size cannot be read costs the rule's maximum."""
    if not url.startswith("data:"):
        return _LARGEST_IMAGE
    start = url.find(",") + 1
    try:
        header = base64.b64decode(url[start : start + _HEADER_CHARACTERS])
    except ValueError:
        return _LARGEST_IMAGE
    width, height = map(int, imagesize.get(io.BytesIO(header)))
    if min(width, height) <= 0:
        return _LARGEST_IMAGE
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    across, down = (math.ceil(max(round(side * scale), 1) / 512) for side in (width, height))
    return _BASE + _TILE * across * down
