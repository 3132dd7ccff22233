"""The work behind `runwatch demo`, and its two displays."""
