"""The version of both distributions, `runwatch` and `runwatch-client`."""

VERSION = "0.1.0"
