"""Writing an operation's text and metrics: values, then a buffer, then Append calls."""
