"""The text and the metrics that operations put out."""
