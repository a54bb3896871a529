"""Where the pictures, texts and histograms of one event file lie. None of their content is kept."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ...history.points import FIRST, LAST
from ...history.storage.media_table import MediaTable, pack_record
from ...protocol.limits import LATEST_TIME, MAX_NAME_CHARS, MAX_STEP

TEXT_SUFFIX = "/text_summary"  # which `add_text` puts after the user's name
PICTURES_FROM = 2  # a tensor of pictures begins with their width and height
CHECKSUMS = 1 << 32
_NUMBERED = re.compile(r"(.+)/image/(\d+)")
_NOT_SHOWN = {"audio": "audio", "mesh": "meshes", "pr_curves": "PR curves", "": "tensors that name no plugin"}
# These describe the model or TensorBoard's own screen, and are nothing that was logged at a step.
_UNREMARKABLE = ("graph", "custom_scalars", "hparams")


class MediaIndex:
    """An item's offset is that of its record. Its checksum is the record's plus its part's number."""

    def __init__(self, address: int, skip: Callable[[str], None]) -> None:
        """`address` is added to each offset, and tells the file."""
        self.address = address
        self.new: defaultdict[tuple[str, str], MediaTable] = defaultdict(MediaTable)  # by name and kind
        self.not_shown: set[str] = set()
        self.began, self.ended = math.inf, -math.inf  # the times of the first and the last item
        self._spans: dict[str, tuple[int, int]] = {}
        self._skip = skip
        self._plugins: dict[str, str] = {}  # only a tag's first value need name its plugin
        self._batches: set[str] = set()  # the names whose pictures TF1 has numbered

    def add(self, event: Any, places: list[int], offset: int, size: int, checksum: int) -> None:
        """`places` are those of the event's values that are no scalars. The rest describes its record."""
        values, step, time = event.summary.value, event.step, event.wall_time
        if not 0 <= time <= LATEST_TIME:
            time = 0.0
        if (count := len(values)) > 1:
            self._note_batches(values)
        for place in places:
            value = values[place]
            name, kind, sizes = self._items(value, size if count == 1 else value.ByteSize())
            if not sizes:
                continue
            if len(name) > MAX_NAME_CHARS:
                self._skip(f"with media whose name has over {MAX_NAME_CHARS:,} characters")
            elif abs(step) > MAX_STEP:
                self._skip(f"with media at a step beyond {MAX_STEP:,}")
            else:
                table, part = self.new[name, kind], checksum + place
                for own in sizes:
                    table.extend(pack_record(step, time, self.address + offset, own or 1, part % CHECKSUMS))
                    part += count
                if time < self.began:
                    self.began = time
                if time > self.ended:
                    self.ended = time

    def step_spans(self) -> dict[str, tuple[int, int]]:
        """Each name's lowest and highest step. It counts the items that were `new` at any call."""
        for (name, _), table in self.new.items():
            steps = table.read(FIRST, LAST)["step"]
            low, high = self._spans.get(name, (LAST, FIRST))
            self._spans[name] = min(low, int(steps.min())), max(high, int(steps.max()))
        return self._spans

    def _note_batches(self, values: Any) -> None:
        """TF1 writes `x/image/0`, `x/image/1` and so on in one event. A user's own such tags come singly."""
        numbered = (_NUMBERED.fullmatch(value.tag) for value in values if value.HasField("image"))
        self._batches.update(found[1] for found in numbered if found and found[2] == "1")

    def _items(self, value: Any, size: int) -> tuple[str, str, list[int]]:
        """The name and the kind of a value's items, and the size of each."""
        tag, field = value.tag or value.node_name, value.WhichOneof("value")
        if field == "histo":
            return tag, "histogram", [size]
        if field == "image":
            found = _NUMBERED.fullmatch(tag) if self._batches else None
            return found[1] if found and found[1] in self._batches else tag, "image", [size]
        if field == "tensor":
            return self._items_of_tensor(tag, value, size)
        if field is not None:
            self.not_shown.add(_NOT_SHOWN.get(field, "histograms of an obsolete form"))
        return tag, "", []

    def _items_of_tensor(self, tag: str, value: Any, size: int) -> tuple[str, str, list[int]]:
        if plugin := value.metadata.plugin_data.plugin_name:
            self._plugins[tag] = plugin
        plugin = plugin or self._plugins.get(tag, "")
        if plugin == "histograms":
            return tag, "histogram", [size]
        if plugin == "images":
            return tag, "image", list(map(len, value.tensor.string_val))[PICTURES_FROM:]
        if plugin == "text":
            name, texts = tag.removesuffix(TEXT_SUFFIX), value.tensor.string_val
            if len(value.tensor.tensor_shape.dim) > 1:
                return name, "table", [size] if texts else []
            return name, "text", list(map(len, texts))
        if not plugin.startswith(_UNREMARKABLE):
            self.not_shown.add(_NOT_SHOWN.get(plugin, f"tensors of the plugin {plugin!r:.40}"))
        return tag, "", []
