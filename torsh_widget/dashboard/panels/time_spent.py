"""Where did the run's time go?"""

from ..scene import Content, Scene


def time_spent(scene: Scene) -> Content | None:
    return None
