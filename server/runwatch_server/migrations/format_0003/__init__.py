"""The steps of the third format."""
