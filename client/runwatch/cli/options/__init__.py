"""The options that several commands share, and the parsers of what people type."""
