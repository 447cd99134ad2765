"""The few changes that a moved model's config needs, with the rest left as its owner wrote it."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from router_bls.protocol.errors import SetupError

_GAP = r"(?:\s|#[^\n]*\n)*"
_LATEST = re.compile(rf"latest{_GAP}:?{_GAP}[{{<](?:#[^\n]*\n|[^#{{}}<>])*[}}>]")


class ConfigText:
    """A change is tried at each place that looks right, and kept where the parser agrees."""

    def __init__(self, path: Path, data: bytes) -> None:
        self._path = path
        try:
            self._text = data.decode()
            self.proto = _parsed(self._text)
        except (ValueError, text_format.ParseError) as error:
            raise SetupError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error

    @property
    def data(self) -> bytes:
        """As it is now."""
        return self._text.encode()

    def rename(self, old: Path, new: Path) -> None:
        """From one folder to another: the model's `name`, and whole paths into its folder."""
        for base in {old.parent, old.parent.resolve()}:
            inside = re.compile(rf"""(?<=["']){re.escape(str(base / old.name))}(?=[/"'])""")
            self._text = inside.sub(str(base / new.name).replace("\\", r"\\"), self._text)
        self.proto = _parsed(self._text)
        if self.proto.name:
            name = re.compile(rf"""(["']){re.escape(old.name)}\1""")
            cure = "remove its `name`, which Triton takes from the folder"
            self._choose(self._each(name, f'"{new.name}"'), lambda p: p.name == new.name, cure)

    def keep_loaded(self, served: Sequence[int], present: Sequence[int]) -> None:
        """Under `latest`, a new version would push out the one that the routes pin."""
        if self.proto.version_policy.WhichOneof("policy_choice") in ("all", "specific"):
            return
        policy = "all { }" if served == present else f"specific {{ versions: {list(served)} }}"
        end = "\r\n" if "\r\n" in self._text else "\n"
        gap = end if self._text and not self._text.endswith("\n") else ""
        added = f"{self._text}{gap}version_policy {{ {policy} }}{end}"
        self._choose(
            iter([*self._each(_LATEST, policy), added]),
            lambda proto: proto.version_policy.HasField(policy.split()[0]),
            f"make its policy `version_policy {{ {policy} }}`",
        )

    def _each(self, pattern: re.Pattern[str], new: str) -> Iterator[str]:
        for found in pattern.finditer(self._text):
            yield self._text[: found.start()] + new + self._text[found.end() :]

    def _choose(self, texts: Iterator[str], is_right: Callable[[Any], bool], cure: str) -> None:
        for text in texts:
            try:
                proto = _parsed(text)
            except text_format.ParseError:
                continue
            if is_right(proto):
                self._text, self.proto = text, proto
                return
        raise SetupError(f"Cannot edit {self._path}: {cure}, and run this again.")


def _parsed(text: str) -> Any:
    return text_format.Parse(text.removeprefix("\ufeff"), ModelConfig(), allow_unknown_field=True)
