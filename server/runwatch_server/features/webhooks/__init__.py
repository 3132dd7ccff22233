"""Webhooks: their outbox, their deliveries and their senders."""
