"""What every section of a YAML file has in common."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError


class WrittenFloat(float):
    """A YAML number that remembers its spelling, so that `version: 1.10` does not become 1.1."""

    text: str


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in valid:
                raise mistake(key, f"unknown key; {suggest(str(key), valid)}")
        return data


def mistake(key: object, message: str) -> PydanticCustomError:
    """An error that a section raises about a key, or a tuple of nested ones, to be reported on that key's line."""
    keys = key if isinstance(key, tuple) else (key,)
    return PydanticCustomError("mistake", "{message}", {"keys": keys, "message": message})


def suggest(word: str, valid: Iterable[str]) -> str:
    names = list(valid)
    nearest = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0)
    return f"did you mean '{nearest[0]}'? Valid here: {', '.join(names)}"


def from_folder(path: str | Path, info: ValidationInfo) -> Path:
    """Resolves a path from the folder of the file being loaded."""
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / Path(path).expanduser()).resolve()


def check_json(value: Any) -> Any:
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError as error:
        raise ValueError(f"no event can hold this ({error}); write it as text") from None
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def by_key(value: Any) -> Any:
    """One value stands for a map that has only a default."""
    return value if isinstance(value, dict) else {"default": value}


def as_written(value: Any) -> Any:
    if isinstance(value, WrittenFloat):
        return value.text
    return str(value) if type(value) is int else value


Text = Annotated[str, BeforeValidator(as_written, json_schema_input_type=str | float)]
ONE_OR_MORE = BeforeValidator(_listed, json_schema_input_type=str | list[str])
Texts = Annotated[tuple[Text, ...], ONE_OR_MORE]
LocalPath = Annotated[Path, AfterValidator(from_folder)]
