"""Shorthand for the tests of trees."""

from tests.kinds.calls import state


def grow(api, *paths, **spec):
    """Creates the work at the end of each path, such as "a/b", below the one before it."""
    steps = [["", *path.split("/")] for path in paths]
    api.BatchCreate(specs=[{"id": s[-1], "parent_id": s[-2], **spec} for s in steps])


def hold(api, id):
    return api.Claim(filter={"ids": [id]}).claim_token


def ids(api, **filter):
    return "".join(sorted(operation.id for operation in api.list(**filter)))


def states(api, ids):
    return [state(api.get(id)) for id in ids]
