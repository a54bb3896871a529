"""The checksummed records that an event file is made of."""

import struct
from pathlib import Path
from typing import Any

from ...errors import FormatError, require

HEADER, CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")  # before and after a record's bytes
LARGEST_RECORD = 1 << 30
HEAD_SIZE = HEADER.size + 1  # enough for `is_event_file`


def is_event_file(head: bytes) -> bool:
    """A short record that begins with an event's wall time."""
    return head[3:8] == bytes(5) and head[HEADER.size : HEADER.size + 1] == b"\x09"


class TensorBoard:
    """What the reader needs of the optional `tensorboard` extra, imported on first use."""

    def __init__(self) -> None:
        def module(name: str) -> Any:
            return require(name, "tensorboard", "Reading TensorBoard's event files")

        self.parse = module("tensorboard.compat.proto.event_pb2").Event.FromString
        self.parse_hparams = module(
            "tensorboard.plugins.hparams.plugin_data_pb2"
        ).HParamsPluginData.FromString
        self.as_array = module("tensorboard.util.tensor_util").make_ndarray
        self.malformed = module("google.protobuf.message").DecodeError
        self._crc = module("google_crc32c").value

    def checksum(self, data: bytes) -> int:
        crc: int = self._crc(data)
        return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def changed(path: Path) -> FormatError:
    return FormatError(f"{path} has been replaced or damaged since it was read. Open it again.")


def record_at(path: Path, offset: int, library: TensorBoard) -> tuple[bytes, int]:
    """One that was whole when the file was read, and its checksum. Raises `FormatError` or `OSError`."""
    cut = FormatError(f"{path} has been cut short or replaced since it was read. Open it again.")
    with path.open("rb") as file:
        file.seek(offset)
        if len(header := file.read(HEADER.size)) < HEADER.size:
            raise cut
        length, expected = HEADER.unpack(header)
        if expected != library.checksum(header[:8]) or length > LARGEST_RECORD:
            raise changed(path)
        record, end = file.read(length), file.read(CHECKSUM.size)
    if len(end) < CHECKSUM.size:
        raise cut
    if (checksum := library.checksum(record)) != CHECKSUM.unpack(end)[0]:
        raise changed(path)
    return record, checksum
