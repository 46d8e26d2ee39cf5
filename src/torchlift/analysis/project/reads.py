"""What the analysis of one file asked about the others, so that an edit outdates only the findings that it touches."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from torchlift.analysis.project.setting_words import is_setting, settings_in
from torchlift.analysis.project.spellings import renames_in_text


class Topic(Enum):
    """What `Sources` can tell from the list of files and their imports. A file that was never read can change it."""

    IMPORT = "import"
    SUBMODULE = "submodule"
    IS_FILE = "is file"
    IMPORTED = "imported"
    DEPENDENTS = "dependents"
    SHARING_NAMES = "sharing names"
    NEIGHBOURHOOD = "neighbourhood"
    CLUSTER = "cluster"
    LARGE_PACKAGE = "large package"
    #: Any edit can change this one.
    OCCURS_OUTSIDE = "occurs outside"


class Question(NamedTuple):
    topic: Topic
    path: Path
    #: Of the import or submodule, or the pattern.
    name: str = ""
    level: int = 0


@dataclass
class Reads:
    #: The files whose text was parsed or read.
    files: set[Path] = field(default_factory=set)
    #: The files whose aliases and subclasses were taken over.
    renames: set[Path] = field(default_factory=set)
    #: What other files were searched for.
    words: set[str] = field(default_factory=set)
    patterns: set[str] = field(default_factory=set)
    questions: set[Question] = field(default_factory=set)


@dataclass
class Edited:
    """One file's old and new text, and whether a search would tell them apart."""

    path: Path
    old: str
    new: str
    _searches: dict[str, bool] = field(default_factory=dict)
    _has_other_renames: bool | None = None

    def outdates(self, reads: Reads) -> bool:
        if self.path in reads.files or any(map(self._tells_apart, reads.words)):
            return True
        for pattern in reads.patterns - self._searches.keys():
            self._searches[pattern] = bool(re.search(pattern, self.old)) != bool(re.search(pattern, self.new))
        if self.path in reads.renames and self._has_other_renames is None:
            self._has_other_renames = renames_in_text(self.old) != renames_in_text(self.new)
        is_renamed = self.path in reads.renames and bool(self._has_other_renames)
        return is_renamed or any(self._searches[pattern] for pattern in reads.patterns)

    def _tells_apart(self, word: str) -> bool:
        old, new = self._settings if is_setting(word) else (self.old, self.new)
        return (word in old) != (word in new)

    @cached_property
    def _settings(self) -> tuple[str, str]:
        return settings_in(self.old), settings_in(self.new)
