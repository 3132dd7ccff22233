"""`runwatch create`."""

from typing import Annotated

import typer

from runwatch import Policy
from runwatch._frontend import formatting, parsers
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, argument, option
from runwatch.cli.options import common, specs
from runwatch.cli.views.output import remark, say, say_json
from runwatch.shared.enums import KINDS

commands = Commands("Acting")

_OF_ONE_KIND = "For one kind"


@commands.command()
def create(
    work: specs.Work,
    admission: specs.Admission,
    limits: specs.Limits,
    queue_limits: specs.QueueLimits,
    server: Server,
    kind: Annotated[str, argument("KIND", "run, job or generation.")] = "run",
    name: Annotated[
        str | None, argument("NAME", "What is to be done. Workers claim by it.")
    ] = None,
    approval: Annotated[
        str | None, option("QUESTION", "A run: wait for a yes first.", _OF_ONE_KIND)
    ] = None,
    images: Annotated[
        int | None, option("N", "A generation: how many.", _OF_ONE_KIND, min=1, max=100)
    ] = None,
    points_per_image: Annotated[
        str | None,
        option("POINTS", "Their price, if none is listed.", _OF_ONE_KIND, parser=parsers.points),
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Create a run, a job or a generation task, and print its id.

    Examples:
      runwatch create job train --id train-42 --budget 20 --max-runtime 1h30m
      runwatch create job train --group sweep --priority 10 --lock volume:imagenet
      runwatch create job eval --parent "$RUNWATCH_ID"
      runwatch create run pay --input-file invoice.json --approval 'Pay 400 EUR?'
      runwatch create generation sdxl --images 4 --points-per-image 2.5
    """
    if name is None and kind.strip().lower() not in KINDS:
        kind, name = "run", kind
    kind, name = parsers.kind(kind, "KIND"), name or ""
    if approval is not None and kind != "run":
        raise typer.BadParameter(f"it is for a run, and this is a {kind}", param_hint="--approval")
    if (images or points_per_image) and kind != "generation":
        raise typer.BadParameter("--images and --points-per-image need `create generation`")
    work |= {**admission, "policy": Policy(**limits, **queue_limits)}
    with server.connect() as rw:
        if kind == "job":
            created = rw.create_job(name, **work)
        elif kind == "generation":
            created = rw.create_generation(
                name, **work, image_count=images or 1, points_per_image=points_per_image
            )
        else:
            key = "" if approval is None else "start"
            created = rw.create_run(name, **work, approval_key=key, approval_prompt=approval or "")
    # New work is queued or awaits its first approval, so any other state shows an earlier create.
    if created.done or created.attempts:
        told = formatting.join(created.state, formatting.reason(created.proto))
        verb = "has ended as" if created.done else "is"
        remark(f"{created.id} exists already and {verb} {told}; to run it again, use another --id")
    if as_json:
        say_json(created.proto)
    else:
        say(created.id)
