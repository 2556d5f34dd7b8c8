"""Reading a TOML file into a pydantic model, with errors that name the setting."""

import difflib
import tomllib
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from flakebot.model.errors import UserError

Model = TypeVar("Model", bound=BaseModel)

MAX_BYTES = 256 * 1024


class Section(BaseModel):
    """A table of settings. An unknown key is a mistake, not something to ignore."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def parse_toml(content: bytes, source: str) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise UserError(f"{source} is larger than the limit of {MAX_BYTES // 1024} KiB")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{source} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{source} is not valid TOML: {error}") from None
    except RecursionError:
        raise UserError(f"{source} is nested too deeply") from None


def table(values: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        values = values.get(key) if isinstance(values, dict) else None
    return values if isinstance(values, dict) else {}


def validate(model: type[Model], values: dict[str, Any], source: str) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise UserError(explain(error, model, source)) from None


def explain(error: ValidationError, model: type[BaseModel], source: str) -> str:
    schema = model.model_json_schema()
    known = {
        key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", ())
    }
    lines = []
    for problem in error.errors():
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            lines.append(f"{source}: unknown setting {name}{did_you_mean(str(problem['loc'][-1]), known)}")
        elif problem["type"] == "missing":
            lines.append(f"{source}: {name} is required")
        else:
            lines.append(f"{source}: {name} = {problem['input']!r}: {problem['msg']}")
    return "\n".join(lines)


def did_you_mean(word: str, known: set[str]) -> str:
    close = difflib.get_close_matches(word.lower(), known - {word}, n=1)
    return f"; did you mean {close[0]}?" if close else ""
