"""Whatever yields frames: a run's folder, or its workers' sockets."""
