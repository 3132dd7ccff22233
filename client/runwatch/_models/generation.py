"""Generation tasks, their images and their points."""

from runwatch._models import fields
from runwatch._models.fields import Field, Model
from runwatch._models.parts import Failure
from runwatch.shared.enums import DELIVERY_STATUSES, SETTLEMENT_STATUSES
from runwatch.shared.proto_json import from_struct
from runwatch.v1 import credit_service_pb2
from runwatch.v1 import generation_pb2 as pb


class OutputContract(Model[pb.OutputContract]):
    """The format and size that a task's images were ordered in."""

    mime_type = fields.text()
    width = fields.integer()
    height = fields.integer()


class Lineage(Model[pb.Lineage]):
    """The earlier work that a generation task derives from."""

    parent_id = fields.text()
    source_refs = fields.many(str)


class GenerationSpec(Model[pb.GenerationSpec]):
    """What a generation task was asked to make, and at what price."""

    image_count = fields.integer()
    points_per_image = fields.money()
    estimated_max_points = fields.money()
    isolate = fields.flag()
    parameters = Field(from_struct)
    output_contract = fields.optional(OutputContract)
    lineage = fields.optional(Lineage)


class Settlement(Model[pb.Settlement]):
    """The points that were quoted, charged and refunded."""

    status: Field[str] = Field(SETTLEMENT_STATUSES.word)
    quoted_max_points = fields.money()
    estimated_max_points = fields.money()
    charged_points = fields.money()
    refunded_points = fields.money()
    refunded_later_points = fields.money()
    net_charged_points = fields.money()


class Image(Model[pb.Image]):
    """An image that is ready."""

    _summary = ("index", "url", "points")
    # `if image.failure` tells a FailedImage from an Image.
    failure: None = None

    index = fields.integer()
    url = fields.text()
    mime_type = fields.text()
    width = fields.integer()
    height = fields.integer()
    sha256 = fields.text()
    revised_prompt = fields.text()
    points = fields.money()
    expires_at = fields.optional_time()
    link_expires_at = fields.optional_time()
    retained_until = fields.optional_time()
    expired = fields.flag()
    delivery_status: Field[str] = Field(DELIVERY_STATUSES.word)
    receipt = fields.text()
    generation_id = fields.text()
    ref = fields.text()


class FailedImage(Model[pb.FailedImage]):
    """An image that will not be made. Its points are refunded."""

    _summary = ("index", "failure")
    # Type checkers do not narrow a union by `if not image.failure`, so both classes have a `url`.
    url: str = ""

    index = fields.integer()
    failure = Field(Failure)
    settlement = Field(Settlement)


class ImageProgress(Model[pb.ImageProgress]):
    """How many of a task's images are ready, failed and pending."""

    total = fields.integer()
    ready = fields.integer()
    failed = fields.integer()
    pending = fields.integer()


class IsolatedReference(Model[pb.IsolatedReference]):
    """The cutout that a task with `isolate` has made."""

    ref = fields.text()
    url = fields.text()
    generation_id = fields.text()


class Generation(Model[pb.Generation]):
    """The details of a generation task: its order, its images and its points."""

    spec = Field(GenerationSpec)
    generation_id = fields.text()
    images = fields.many(Image)
    failed_images = fields.many(FailedImage)
    image_progress = Field(ImageProgress)
    delivery_status: Field[str] = Field(DELIVERY_STATUSES.word)
    settlement = Field(Settlement)
    credits_remaining = fields.optional_money()
    isolated_reference = fields.optional(IsolatedReference)
    notice = fields.text()
    metered = fields.flag()


class Balance(Model[credit_service_pb2.Balance]):
    """The credit points of an account, or of a scope itself."""

    account = fields.text()
    metered = fields.flag()
    granted_points = fields.money()
    net_charged_points = fields.money()
    remaining_points = fields.money()
