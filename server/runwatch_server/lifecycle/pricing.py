"""What a new generation task is charged, given the listed price of its name."""

from runwatch.shared import money
from runwatch.shared.errors import InvalidField, too_much
from runwatch.v1.generation_pb2 import GenerationSpec
from runwatch.v1.worker_service_pb2 import OperationSpec
from runwatch_server.common.formatting import quoted
from runwatch_server.lifecycle import settlement
from runwatch_server.lifecycle.commands import PriceTerms, Transition


def quote(spec: GenerationSpec, field: str) -> str:
    points = money.read_points(spec.points_per_image) * spec.image_count
    if points >= money.CEILING * 10**money.POINT_PLACES:
        amounts = f"{spec.image_count} times {spec.points_per_image} points"
        raise too_much(field, f"makes a quote of {amounts}, which must be below {money.CEILING:,}")
    return money.write_points(points)


def terms_of_rerun(spec: OperationSpec) -> PriceTerms:
    """The original's price is only a default, and so is an estimate that equals its quote."""
    if not spec.HasField("generation"):
        return PriceTerms()
    follows = spec.generation.estimated_max_points == quote(spec.generation, "id")
    return PriceTerms(default_price=True, default_estimate=follows)


def quote_field(created: Transition, field: str) -> str:
    """Names what the caller has to change for a smaller quote."""
    name = "image_count" if created.price_terms.default_price else "points_per_image"
    return f"{field}.generation.{name}"


def apply_price(created: Transition, listed: str | None, field: str) -> None:
    """Gives a new task the listed price, or refuses it."""
    operation, terms = created.record.operation, created.price_terms
    spec, name = operation.generation.spec, quoted(operation.name)
    if listed is None or listed == spec.points_per_image:
        return
    if not terms.default_price:
        place = f"{field}.generation.points_per_image"
        raise InvalidField(
            f"{place} is {spec.points_per_image}, but the price of {name} is {listed}; "
            "leave it out to pay that",
            field=place,
            metadata={"price": listed},
        )
    spec.points_per_image = listed
    points = quote(spec, quote_field(created, field))
    if terms.default_estimate:
        spec.estimated_max_points = points
    settlement.tally(operation.generation)
