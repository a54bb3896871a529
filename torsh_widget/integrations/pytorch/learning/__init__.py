"""What `watch` checks of the learning itself: the usual mistakes, the layers, and where a NaN began."""
