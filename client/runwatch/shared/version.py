"""The version of both distributions, `runwatch` and `runwatch-client`."""

VERSION = "0.2.0"
