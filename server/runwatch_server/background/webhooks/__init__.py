"""The delivery of webhooks: their senders, their requests and their bodies."""
