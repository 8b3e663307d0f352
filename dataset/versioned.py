"""JSON files that a later release can migrate, and an earlier one refuses."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json

from woodencube.dataset.files import decoded, write_atomic
from woodencube.geometry.errors import WoodenCubeError

_WHOLE_NUMBER = TypeAdapter(int)


class Versioned(BaseModel, extra="forbid"):
    MIGRATIONS: ClassVar[tuple[Callable[[dict[str, Any]], dict[str, Any]], ...]] = ()
    """The steps from version 1 to the newest."""

    format_version: int = 1
    """That of the file, until it is written again."""

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.loads(path.read_bytes(), path)

    @classmethod
    def loads(cls, content: bytes, path: Path | str) -> Self:
        try:
            return cls.parse(from_json(decoded(content, path)), path)
        except ValueError as error:
            raise WoodenCubeError(f"{path}: damaged, or not a woodencube file ({error})") from error

    @classmethod
    def parse(cls, data: Any, path: Path | str) -> Self:
        """From plain data that was read from ``path``."""
        try:
            version, newest = _WHOLE_NUMBER.validate_python(data.get("format_version", 1)), len(cls.MIGRATIONS) + 1
            if version > newest:
                raise WoodenCubeError(
                    f"{path}: format version {version} is from a newer woodencube; "
                    f"this one reads up to {newest}, so upgrade it"
                )
            for migrate in cls.MIGRATIONS[max(version, 1) - 1 :]:
                data = migrate(data) | {"format_version": version}
            return cls.model_validate(data)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise WoodenCubeError(": ".join(filter(None, (str(path), place, fault["msg"])))) from error
        except KeyError as error:
            raise WoodenCubeError(f"{path}: {error.args[0]}: Field required") from error
        except (AttributeError, TypeError) as error:
            raise WoodenCubeError(f"{path}: damaged, or not a woodencube file ({error})") from error

    def dumps(self) -> bytes:
        return self._newest().model_dump_json(indent=1, exclude_none=True).encode() + b"\n"

    def save(self, path: Path) -> None:
        write_atomic(path, self.dumps())

    def _newest(self) -> Self:
        return self.model_copy(update={"format_version": self._version_needed()})

    def _version_needed(self) -> int:
        return len(self.MIGRATIONS) + 1


class Compact(Versioned):
    """One of which a dataset has many. It is written on one line, without the fields that have their default."""

    format_version: int = 0

    def dumps(self) -> bytes:
        return self._newest().model_dump_json(exclude_defaults=True).encode() + b"\n"
