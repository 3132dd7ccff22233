"""Each tool's arguments. A model both checks them and gives the input schema."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from runwatch._errors import InvalidField

_DEFAULT_WAIT = 50
_LONGEST_WAIT = 120
_LONGEST_PAGE = 1000


class Arguments(BaseModel):
    # A misspelt argument that was ignored could turn a cancel into a read.
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    @classmethod
    def read(cls, given: dict[str, Any]) -> Self:
        """Some agents send null for what they leave out."""
        try:
            return cls.model_validate({k: v for k, v in given.items() if v is not None})
        except ValidationError as error:
            problems = (f"{each['loc'][0]!s:.100}: {each['msg']}" for each in error.errors()[:5])
            raise InvalidField(
                f"{'; '.join(problems)}. This tool takes {', '.join(cls.model_fields)}"
            ) from None


def _wait(until: str) -> Any:
    description = f"The most seconds to wait {until}, 0 to {_LONGEST_WAIT}. 0 answers at once."
    return Field(_DEFAULT_WAIT, ge=0, le=_LONGEST_WAIT, description=description)


_TaskId = Annotated[str, Field(description="The id that was returned when the task was started.")]
_AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


class GetRun(Arguments):
    run_id: str = Field(description="The id that was returned when the run was started.")
    wait_seconds: int = _wait("for the run to end or to need an approval")


class GetJob(Arguments):
    id: str = Field(description="The job's id.")
    workspace: str = Field("", description="The job's workspace. Left out: the caller's own.")
    environment: str = Field("", description="The job's environment. Left out: the caller's own.")


class GetGenerationStatus(Arguments):
    task_id: _TaskId


class GenerationStatus(Arguments):
    taskId: _TaskId
    action: Annotated[Literal["get", "cancel"], _AnyCase] = Field(
        "get", description="get only reads the task; cancel asks it to stop, and then reads it."
    )


class WaitImages(Arguments):
    taskId: _TaskId
    waitSeconds: int = _wait("for an image that has not been returned yet")
    limit: int = Field(
        100, ge=1, le=_LONGEST_PAGE, description="The most images, ready or failed, to return."
    )
    cursor: str = Field("", description="The previous answer's nextCursor. Leave it out at first.")
