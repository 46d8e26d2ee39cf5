"""Asks a project the questions that an analysis once asked, to tell whether the answers are still the same."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from pathlib import Path

from torchlift.analysis.project.files import Sources
from torchlift.analysis.project.reads import Question, Topic


class Answers:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._digests: dict[Question, str] = {}

    def digest(self, questions: Iterable[Question]) -> str:
        """The same in any process, and for any order of the questions."""
        return _digest(sorted(map(self._digest_of, questions)))

    def _digest_of(self, question: Question) -> str:
        if question not in self._digests:
            answer = self._answer(question)
            words = sorted(map(str, answer)) if isinstance(answer, frozenset) else [str(answer)]
            self._digests[question] = _digest([repr(question), *words])
        return self._digests[question]

    def _answer(self, question: Question) -> frozenset[Path] | Path | bool | None:
        sources, path = self._sources, question.path
        match question.topic:
            case Topic.IMPORT:
                return sources.locate(path, question.name, question.level)
            case Topic.SUBMODULE:
                return sources.submodule(path, question.name)
            case Topic.IS_FILE:
                return sources.is_file(path)
            case Topic.OCCURS_OUTSIDE:
                return sources.occurs_outside(question.name, path)
            case Topic.IMPORTED:
                return sources.imported(path)
            case Topic.DEPENDENTS:
                return sources.dependents(path)
            case Topic.SHARING_NAMES:
                return sources.sharing_names(path)
            case Topic.NEIGHBOURHOOD:
                return sources.neighbourhood(path)
            case Topic.CLUSTER:
                return sources.cluster(path)
            case Topic.LARGE_PACKAGE:
                return sources.is_in_large_package(path)


def _digest(words: list[str]) -> str:
    return hashlib.sha1(ascii(words).encode(), usedforsecurity=False).hexdigest()
