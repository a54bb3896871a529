"""Having a DataLoader's worker processes sample their own lines."""
