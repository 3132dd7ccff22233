"""The fields that a ticket's holder sees. Any field that is not listed here is hidden."""

from google.protobuf.message import Message

_LISTS = {
    "GetResponse": "operation",
    "ListResponse": "operations next_page_token revision log_id",
    "WaitImagesResponse": "images failed_images next_page_token state image_progress",
    "ReadOutputResponse": "chunks position dropped_bytes done",
    "ReadLinesResponse": "lines replaced earlier_cursor next_cursor has_later position "
    "dropped_bytes done",
    "Event": "revision cause operation previous_state purged",
    "Operation": "id kind state done revision ended_revision progress failure generation "
    "created_at started_at ended_at updated_at state_changed_at",
    "Progress": "current total message",
    "Failure": "code",
    "Generation": "images failed_images image_progress delivery_status",
    "Image": "index url mime_type width height sha256 "
    "expires_at link_expires_at expired delivery_status",
    "FailedImage": "index failure",
    "ImageProgress": "total ready failed pending",
    "Artifact": "name url mime_type size_bytes sha256",
    "Chunk": "stream text at position claim restart",
    "Line": "text spans stream claim cursor unfinished continued position characters",
    "Span": "text style",
}
_SHOWN = {f"runwatch.v1.{type}.{name}" for type, names in _LISTS.items() for name in names.split()}
_WITH_RESULTS = _SHOWN | {"runwatch.v1.Operation.result", "runwatch.v1.Operation.artifacts"}


def hide(message: Message, with_results: bool) -> None:
    """Clears what a ticket does not show."""
    # A replica of a newer release may have stored fields that this one does not know.
    message.DiscardUnknownFields()
    _keep(message, _WITH_RESULTS if with_results else _SHOWN)


def _keep(message: Message, shown: set[str]) -> None:
    for field, value in message.ListFields():
        if field.full_name not in shown:
            message.ClearField(field.name)
        elif field.message_type and field.message_type.file.package != "google.protobuf":
            for part in [value] if isinstance(value, Message) else value:
                _keep(part, shown)
