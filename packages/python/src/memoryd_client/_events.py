from typing import Literal

from protobuf import Oneof

from .messages import Event, Message, Source, TaskResult


def create_event(value: Message | TaskResult | Source) -> Event:
    """Wraps `value` for `IngestRequest.events`. A `Source` becomes the deletion of the event that it identifies."""
    match value:
        case Message():
            return Event(event=Oneof[Literal["message"], Message]("message", value))
        case TaskResult():
            return Event(event=Oneof[Literal["task_result"], TaskResult]("task_result", value))
        case Source():
            return Event(event=Oneof[Literal["deletion"], Source]("deletion", value))
    raise TypeError(f"value must be a Message, TaskResult or Source, not {type(value).__name__}")
