"""Accounts, each with one grant."""

import asyncio

from benchmarks.filling import batches


def name_of(number):
    """Scattered, as callers' own names are, which is the harder case for the index."""
    return f"auth0|{number * 0x9E3779B97F4A7C15 % 2**64:016x}"


async def fill(filler, count):
    for numbers in batches(count):
        await asyncio.gather(
            *(
                filler.call("Grant", account=name_of(n), points="100000", request_id=f"payment-{n}")
                for n in numbers
            )
        )
