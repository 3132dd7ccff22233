"""What the tools' arguments share. A model both checks them and gives the input schema."""

from collections.abc import Set
from typing import Annotated, Any, Self

import typer
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from runwatch import InvalidField
from runwatch._frontend import parsers
from runwatch._values.empty import refuse_blank
from runwatch._values.typed import path_of
from runwatch.mcp import coercion
from runwatch.mcp.schemas import Schema
from runwatch.shared.limits import WAIT_SECONDS

DEFAULT_WAIT = 50


class Arguments(BaseModel):
    # A misspelt argument that was ignored could turn a cancel into a read.
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        """Takes null as left out, which is how some agents mean it."""
        if not isinstance(given, dict):
            return given
        annotations = {name: field.annotation for name, field in cls.model_fields.items()}
        return {
            name: value
            for name, value in given.items()
            if not coercion.means_null(name, value, annotations.get(name, str))
        }

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, given: Any, info: ValidationInfo) -> Any:
        return coercion.coerced(given, cls.model_fields[str(info.field_name)].annotation)

    @classmethod
    def read(cls, given: dict[str, Any], withheld: Set[str] = frozenset()) -> Self:
        """Refuses an argument that is `withheld` as it does one that the tool never had."""
        problems = [
            f"{name}: Extra inputs are not permitted"
            for name in given
            if name in withheld and given[name] is not None
        ]
        try:
            if not problems:
                return cls.model_validate(given)
        except ValidationError as error:
            problems = [
                f"{path_of(each['loc'])[1:]:.100}: {each['msg'].removeprefix('Value error, '):.300}"
                for each in error.errors()[:5]
            ]
        names = (name for name in cls.model_fields if name not in withheld)
        raise InvalidField(f"{'; '.join(problems)}. This tool takes {', '.join(names)}")

    @classmethod
    def input_schema(cls, withheld: Set[str] = frozenset()) -> Schema:
        """Lists the required arguments first, which a subclass declares after its base's."""
        schema = cls.model_json_schema()
        del schema["title"]
        fields = schema["properties"]
        names = dict.fromkeys([*schema.get("required", ()), *fields])
        schema["properties"] = {
            name: _brief(fields[name]) for name in names if name not in withheld
        }
        return schema

    def scope(self) -> dict[str, Any]:
        """Returns the client's options for the scope that the call names."""
        return {name: getattr(self, name, None) for name in ("workspace", "environment")}


def _brief(field: Schema) -> Schema:
    """Drops what tells a model nothing: the title, null, and an empty default or length."""
    field = field.pop("anyOf", [{}])[0] | field
    return {
        key: value
        for key, value in field.items()
        if key not in ("title", "minLength", "additionalProperties") or isinstance(value, dict)
        if key != "default" or value not in (None, "", [], {})
    }


def wait(until: str, default: int = DEFAULT_WAIT) -> Any:
    return Field(default, ge=0, le=WAIT_SECONDS, description=f"The longest wait {until}.")


def _dollars(given: object) -> str:
    # The shortest form of a JSON number has the digits that the agent wrote.
    try:
        return parsers.money(str(given))
    except typer.BadParameter as error:
        raise ValueError(error.message) from None


def _not_blank(text: str | None) -> str | None:
    try:
        refuse_blank(text, "it")
    except InvalidField as error:
        raise ValueError(error.message) from None
    return text


def _one_name(given: Any) -> Any:
    if isinstance(given, str) and "," in given:
        raise ValueError('it is a text with a comma; send a list, as in ["a", "b"] or ["a,b"]')
    return [given] if isinstance(given, str) else given


# A text that narrows a call may be left out, but not empty.
Selector = Annotated[str | None, AfterValidator(_not_blank)]
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
Dollars = Annotated[str, BeforeValidator(_dollars)]
Names = Annotated[list[str], BeforeValidator(_one_name)]
Words = Annotated[
    list[str], BeforeValidator(lambda one: parsers.split([one]) if isinstance(one, str) else one)
]
# With `str` for its keys, pydantic would strip them.
JsonObject = dict[Any, Any]

Id = Annotated[str, Field(description="Any work's id.")]
ScopeName = Annotated[Selector, Field(description="Default: the caller's.")]
Cursor = Annotated[str, Field(description="The last answer's next_cursor.")]
Limit = Annotated[int, Field(ge=1, le=100, description="The most to return.")]
