"""What the worker, the relay and the viewer share of their sockets."""
