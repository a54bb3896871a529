"""Which run each sub-folder of TensorBoard's events belongs to."""

from collections.abc import Collection

from ...metric_names import is_split, is_training_split

Folder = tuple[str, ...]  # its path from the folder that was opened


def prefix_of(folder: Folder) -> str:
    return "".join(f"{part}/" for part in folder)


def run_of(folder: Folder, tag: str | None, with_events: Collection[Folder]) -> Folder:
    """A folder is a run, but for a split's, as Keras writes, and those that `add_scalars` makes for a tag."""
    for depth in range(len(folder)) if tag else ():
        # PyTorch joins the tag and the key with an underscore, and tensorboardX with a slash.
        starts = f"{tag}_".replace("/", "_"), f"{tag}/"
        if folder[:depth] in with_events and "/".join(folder[depth:]).startswith(starts):
            folder = folder[:depth]
            break
    return folder[:-1] if folder and is_split(folder[-1]) else folder


def follows_training(folder: Folder) -> bool:
    """Whether the folder restarts when its run's training does, and not by itself."""
    return bool(folder) and is_split(folder[-1]) and not is_training_split(folder[-1])
