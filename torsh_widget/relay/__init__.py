"""The relay: workers push their frames to one port, and viewers fetch them from the same one."""

from .server import Relay as Relay
