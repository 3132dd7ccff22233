"""Generation tasks, their images and their points."""

from runwatch._snapshots import fields
from runwatch._snapshots.fields import Field, Snapshot
from runwatch._snapshots.parts import Failure
from runwatch._values import Words, from_struct
from runwatch.v1 import credit_service_pb2
from runwatch.v1 import generation_pb2 as pb

_DELIVERY = Words(pb.DeliveryStatus)


class OutputContract(Snapshot[pb.OutputContract]):
    mime_type = fields.text()
    width = fields.integer()
    height = fields.integer()


class Lineage(Snapshot[pb.Lineage]):
    parent_id = fields.text()
    source_refs = fields.many(str)


class GenerationSpec(Snapshot[pb.GenerationSpec]):
    image_count = fields.integer()
    points_per_image = fields.money()
    estimated_max_points = fields.money()
    isolate = fields.flag()
    parameters = Field(from_struct)
    output_contract = fields.optional(OutputContract)
    lineage = fields.optional(Lineage)


class Settlement(Snapshot[pb.Settlement]):
    status: Field[str] = Field(Words(pb.SettlementStatus).word)
    quoted_max_points = fields.money()
    estimated_max_points = fields.money()
    charged_points = fields.money()
    refunded_points = fields.money()
    net_charged_points = fields.money()


class Image(Snapshot[pb.Image]):
    """An image that is ready."""

    _summary = ("index", "url", "points")
    # So that one test tells it from a FailedImage.
    failure = None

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
    delivery_status: Field[str] = Field(_DELIVERY.word)
    receipt = fields.text()
    generation_id = fields.text()
    ref = fields.text()


class FailedImage(Snapshot[pb.FailedImage]):
    """An image that will not be made. Its points are refunded."""

    _summary = ("index", "failure")

    index = fields.integer()
    failure = Field(Failure)
    settlement = Field(Settlement)


class ImageProgress(Snapshot[pb.ImageProgress]):
    total = fields.integer()
    ready = fields.integer()
    failed = fields.integer()
    pending = fields.integer()


class IsolatedReference(Snapshot[pb.IsolatedReference]):
    ref = fields.text()
    url = fields.text()
    generation_id = fields.text()


class Generation(Snapshot[pb.Generation]):
    spec = Field(GenerationSpec)
    generation_id = fields.text()
    images = fields.many(Image)
    failed_images = fields.many(FailedImage)
    image_progress = Field(ImageProgress)
    delivery_status: Field[str] = Field(_DELIVERY.word)
    settlement = Field(Settlement)
    credits_remaining = fields.optional_money()
    isolated_reference = fields.optional(IsolatedReference)
    notice = fields.text()


class Balance(Snapshot[credit_service_pb2.Balance]):
    """The credit points of one environment of a workspace."""

    metered = fields.flag()
    granted_points = fields.money()
    net_charged_points = fields.money()
    remaining_points = fields.money()
