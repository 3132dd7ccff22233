"""Text as a terminal would show it, for ReadLines."""
