"""An update's parts as bytes: JSON, then the float64 arrays that it points to. See `static/loader.js`."""

import gzip
import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import bokeh
import msgspec
import numpy as np

STATIC = Path(__file__).with_name("static")


def encode(content: object) -> bytes:
    arrays = bytearray()

    def refer(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        start = len(arrays) // 8
        arrays.extend(np.asarray(value, "<f8").tobytes())
        return {"$floats": [start, len(arrays) // 8]}

    text = msgspec.json.encode(content, enc_hook=refer)
    return len(text).to_bytes(4, "little") + text + arrays


def encode_all(contents: Mapping[str, object]) -> dict[str, bytes]:
    return {key: encode(content) for key, content in contents.items()}


GONE = encode(None)  # the page forgets such a part


@cache
def _sources() -> dict[str, str]:
    files = sorted(path for path in STATIC.iterdir() if path.suffix in (".js", ".css"))
    return {path.name: path.read_text(encoding="utf-8") for path in files if path.name != "loader.js"}


@cache
def code_version() -> str:
    """A page that already has this code, from another Monitor, does not ask for it again."""
    return hashlib.sha256(msgspec.json.encode([bokeh.__version__, _sources()])).hexdigest()[:16]


@cache
def code() -> bytes:
    """BokehJS and the widget's own modules. Sent as a message, they stay out of the saved notebook."""
    bokeh_js = Path(bokeh.__file__).parent / "server" / "static" / "js" / "bokeh.min.js"
    files = {**_sources(), "bokeh": bokeh_js.read_text(encoding="utf-8")}
    return gzip.compress(msgspec.json.encode(files), compresslevel=4)
