"""What the calls of other trackers mean. The stand-ins and the taps both use it."""
