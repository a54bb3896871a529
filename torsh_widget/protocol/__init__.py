"""Frames, journals and replay messages as bytes. No sockets."""
