"""Event files with media, written record by record so that a test decides each time and step."""

import io

import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_tensor_proto

from ..logs.test_events import START


def pixels(seed, height=5, width=7, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def png(array):
    Image.fromarray(array).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def event(step, *values, at=None):
    return Event(wall_time=START + (step if at is None else at), step=step, summary={"value": values})


def tensor_value(tag, data, plugin=None):
    value = {"tag": tag, "tensor": make_tensor_proto(data)}
    return value if plugin is None else value | {"metadata": {"plugin_data": {"plugin_name": plugin}}}


def image_value(tag, data):
    return {"tag": tag, "image": {"encoded_image_string": data}}


def text(step, words, at=None, tag="sample"):
    return event(step, tensor_value(tag, words, "text"), at=at)


def purge(step, at):
    return Event(wall_time=START + at, step=step, session_log={"status": "START"})


def items(run, name="sample"):
    table = run.media(name)
    return list(zip(table["step"], table["value"], strict=True))
