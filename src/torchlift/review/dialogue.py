"""Shows each offer, and acts on the answer."""

from __future__ import annotations

from collections.abc import Callable

from torchlift.errors import FileError, UsageError
from torchlift.report.text import Line, counted
from torchlift.review.answers import Review
from torchlift.review.editing import Draft, EditRefused
from torchlift.review.offers import Offer
from torchlift.review.screen import Screen

KEYS = {
    "y": "make this fix",
    "n": "leave the code as it is",
    "a": "make this rule's other fixes too: the safe ones, and those of this class",
    "d": "make none of this rule's other fixes either",
    "e": "edit the fixed code in $EDITOR, and take what you save",
    "v": "verify: run the code with and without this fix, and compile it",
    "i": "add an ignore comment, so that this is never reported again",
    "u": "undo the last answer",
    "q": "quit, and save what was accepted",
    "?": "show these keys, and what the rule is for",
}
_WORDS = {"yes": "y", "no": "n", "quit": "q", "help": "?"}


class _NotDone(Exception):
    """Says why an answer cannot be carried out. The question then stands."""


class Dialogue:
    def __init__(self, review: Review, screen: Screen, verify: Callable[[Offer], list[Line]]) -> None:
        self.review, self.screen, self.verify = review, screen, verify
        self._drafts: list[Draft] = []
        #: These deal with the offer. After the others, the question stands.
        self._decisions: dict[str, Callable[[Offer], None]] = {
            "y": review.accept,
            "n": review.decline,
            "a": self._accept_rule,
            "d": review.decline_rule,
            "e": self._edit,
            "i": self._ignore,
            "u": self._undo,
        }
        self._enquiries: dict[str, Callable[[Offer], None]] = {"v": self._verify, "?": self._explain}

    def run(self) -> None:
        while offer := self.review.next_offer():
            self._drafts = []
            self.screen.offer(offer, *self.review.count(offer))
            if not self._decide(offer):
                return

    def _decide(self, offer: Offer) -> bool:
        """Asks until the offer is dealt with. False if the user quits."""
        while (key := self._next_key()) != "q":
            try:
                if key in self._decisions:
                    self._decisions[key](offer)
                    return True
                if key not in self._enquiries:
                    raise _NotDone("that is none of the keys; ? explains them")
                self._enquiries[key](offer)
            except (_NotDone, EditRefused) as refusal:
                self.screen.say([Line(f"Not done: {refusal}.", "red")])
        return False

    def _next_key(self) -> str:
        answer = self.screen.ask("".join(KEYS))
        return "q" if answer is None else _WORDS.get(answer.lower(), answer.lower())

    def _accept_rule(self, offer: Offer) -> None:
        made = self.review.accept_rule(offer)
        rules = " and ".join(dict.fromkeys(fix.rule for fix in made))
        self.screen.say([Line(f"Accepted {counted(len(made), 'fix')} of {rules}.")])

    def _edit(self, offer: Offer) -> None:
        sources = self.review.workspace.sources
        self._drafts = self._drafts or [Draft(sources.file(path), offer) for path in offer.texts]
        self.review.accept_edited(offer, {draft.source.path: draft.edit() for draft in self._drafts})

    def _ignore(self, offer: Offer) -> None:
        if not self.review.ignore(offer):
            raise _NotDone("no line of this statement can take a comment")

    def _undo(self, _: Offer) -> None:
        if not self.review.undo():
            raise _NotDone("there is nothing to undo")

    def _verify(self, offer: Offer) -> None:
        try:
            self.screen.say([*self.verify(offer), Line()])
        except (UsageError, FileError) as error:
            raise _NotDone(str(error)) from None

    def _explain(self, offer: Offer) -> None:
        summary = next(rule.summary for rule in self.review.workspace.rules if rule.name == offer.fix.rule)
        self.screen.say(Line(f"  {key}  {meaning}") for key, meaning in KEYS.items())
        self.screen.say([Line(), Line(f"{summary} `torchlift rules {offer.fix.rule}` says more."), Line()])
