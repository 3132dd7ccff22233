"""The loops that run beside the calls: timers, retention and monitoring."""
