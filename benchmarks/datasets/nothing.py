"""An empty database. Copying one takes less time than migrating one."""


async def fill(filler, count):
    pass
