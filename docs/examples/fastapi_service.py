"""A service that starts typed work, waits for it, and runs the worker in its own process.

uvicorn fastapi_service:app
curl localhost:8000/previews --json '{"url": "https://example.com/", "seconds": 1}'
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel, HttpUrl

import runwatch

rw = runwatch.AsyncClient()


class Page(BaseModel):
    url: HttpUrl
    seconds: float = 0


class Preview(BaseModel):
    image: HttpUrl


@rw.worker("preview", input=Page, concurrency=8)
async def render(run: runwatch.AsyncClaim[Page]) -> Preview:
    run.progress(0, 1, "rendering")
    await asyncio.sleep(run.input.seconds)  # A real service would render the page here.
    return Preview(image=HttpUrl(f"https://cdn.example/{run.input.url.host}.png"))


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with rw:
        serving = asyncio.create_task(render.serve())
        yield
        render.stop()
        await serving


app = FastAPI(lifespan=lifespan)


@app.post("/previews")
async def preview(page: Page) -> Preview:
    run = await rw.create_run("preview", input=page)
    try:
        return await rw.result(run.id, type=Preview, timeout=20)
    except runwatch.NotDone:
        raise HTTPException(504, f"not done yet; see /runs/{run.id}") from None


@app.get("/runs/{id}")
async def status(id: str) -> runwatch.Operation:
    return await rw.get(id)
