"""`Text`, `Image`, `Histogram` and `Table`. Nothing here is imported until a job uses one of them."""
