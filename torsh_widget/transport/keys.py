"""The shared secret, and the CURVE keys that both ends derive from it."""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import platformdirs

from ..errors import TorshWidgetError

_STRETCH_ROUNDS = 10_000


@dataclass(frozen=True)
class Keys:
    """Two Curve25519 secret keys, 32 bytes each."""

    server: bytes = field(repr=False)
    client: bytes = field(repr=False)

    @staticmethod
    @lru_cache(maxsize=8)  # it is slow by design, and each run of a sweep and each fetch of media asks
    def derive(secret: str) -> "Keys":
        raw = secret.encode(errors="surrogatepass")
        material = hashlib.pbkdf2_hmac("sha512", raw, b"torsh_widget curve 1", _STRETCH_ROUNDS)
        return Keys(server=material[:32], client=material[32:])


def stated_secret(key: str | None) -> str | None:
    """The secret that the caller or the environment gives, if any."""
    if key is not None and not isinstance(key, str):
        raise TorshWidgetError(f"key must be a string, not {type(key).__name__}")
    return key or os.environ.get("TORSH_WIDGET_KEY") or None


def user_secret() -> str:
    """The secret in this user's key file, made on first use."""
    path = Path(platformdirs.user_config_dir("torsh_widget", appauthor=False), "key")
    try:
        if not path.exists():
            _create(path)
        if os.name == "posix" and path.stat().st_mode & 0o077:
            path.chmod(0o600)
        secret = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise TorshWidgetError(f"Cannot use the key file {path}: {error}. Set TORSH_WIDGET_KEY.") from None
    if not secret:
        raise TorshWidgetError(f"The key file {path} is empty. Delete it, or set TORSH_WIDGET_KEY.")
    return secret


def _create(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "w") as file:
            file.write(secrets.token_urlsafe(32) + "\n")
        # Ranks start together. A link appears whole, and only the first one wins.
        with suppress(FileExistsError):
            os.link(draft, path)
    finally:
        os.unlink(draft)
