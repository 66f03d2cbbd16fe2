"""`${VAR}` in a project's files. Any such value may be a secret, so it is kept out of all text."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from medallion_assets.contracts.faults import Fault

_VARIABLE = re.compile(r"\$\$\{|\$\{(\w+)(?::-([^}$]*))?\}")
_QUOTED = re.compile(r"""(?<!\w)(['"])(?:\\.|[^\\])*?\1(?!\w)""")
_WORD = re.compile(r"[^\W_]+")
# A shorter value, such as 1 or eu, would match all over any text.
_SHORTEST = 4


@dataclass
class Environment:
    """The variables that a project has read, and the files that read them."""

    values: dict[str, str] = field(default_factory=dict, repr=False)
    names_by_file: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def expand(self, text: str, file: str) -> tuple[str, list[str]]:
        """The text with its variables filled in, and the names of those that have no value."""
        unset = []

        def value(match: re.Match[str]) -> str:
            name, fallback = match.groups()
            if name is None:  # `$${` stands for the two characters themselves.
                return "${"
            if fallback is not None and not os.environ.get(name):
                return fallback
            if name not in os.environ:
                unset.append(name)
                return match[0]
            self.names_by_file[file].add(name)
            return self.values.setdefault(name, os.environ[name])

        return _VARIABLE.sub(value, text), unset

    def gave(self, value: str) -> bool:
        """Whether it is that of a variable which a file names. One that is not set stays as written."""
        return value in self.values.values() or bool(_VARIABLE.fullmatch(value))

    def redact(self, text: str) -> str:
        """Puts `${NAME}` back where its value stands: as it is, escaped, or in another letter case."""
        # The longest first, since one value may hold another.
        for name, value in sorted(self.values.items(), key=lambda item: -len(item[1])):
            if len(value) >= _SHORTEST:
                text = re.sub(_pattern(value), f"${{{name}}}", text, flags=re.IGNORECASE)
        return text

    def redact_fault(self, fault: Fault) -> Fault:
        """A message may quote just a part of a value, such as one word of a SQL expression."""
        names = {
            word.lower(): f"${{{name}}}"
            for name in sorted(self.names_by_file[fault.file])
            for word in _WORD.findall(self.values[name])
        }

        def withheld(quoted: re.Match[str]) -> str:
            for word in _WORD.findall(quoted[0].lower()):
                if word in names:
                    return f"'{names[word]}'"
            return quoted[0]

        return replace(fault, message=self.redact(_QUOTED.sub(withheld, fault.message)))


def _pattern(value: str) -> str:
    forms = "|".join(map(re.escape, (repr(value)[1:-1], value)))
    if value.isalpha() and len(value) < 8:
        # So that the value `prod` leaves the word `product` alone.
        return rf"(?<![a-z])(?:{forms})(?![a-z])"
    return forms
