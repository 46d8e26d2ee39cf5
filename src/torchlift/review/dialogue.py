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


class _Quit(Exception):
    pass


class Dialogue:
    def __init__(self, review: Review, screen: Screen, verify: Callable[[Offer], list[Line]]) -> None:
        self.review, self.screen, self.verify = review, screen, verify
        self._draft: Draft | None = None

    def run(self) -> None:
        try:
            while offer := self.review.next_offer():
                self._draft = None
                self.screen.offer(offer, *self.review.count(offer))
                while not self._act(offer, self.screen.ask("".join(KEYS))):
                    pass
        except _Quit:
            return

    def _act(self, offer: Offer, answer: str | None) -> bool:
        """Whether this offer is dealt with."""
        review = self.review
        match "q" if answer is None else _WORDS.get(answer.lower(), answer.lower()):
            case "y":
                review.accept(offer)
            case "n":
                review.decline(offer)
            case "a":
                self._tell(f"Accepted {counted(review.accept_rule(offer), 'fix')} of {offer.fix.rule}.")
            case "d":
                review.decline_rule(offer)
            case "e":
                return self._edit(offer)
            case "v":
                return self._verify(offer)
            case "i":
                return review.ignore(offer) or self._refuse("no line of this statement can take a comment")
            case "u":
                return review.undo() or self._refuse("there is nothing to undo")
            case "q":
                raise _Quit
            case "?":
                summary = next(rule.summary for rule in review.workspace.rules if rule.name == offer.fix.rule)
                self.screen.say(Line(f"  {key}  {meaning}") for key, meaning in KEYS.items())
                self.screen.say([Line(), Line(f"{summary} `torchlift rules {offer.fix.rule}` says more."), Line()])
                return False
            case _:
                return self._refuse("that is none of the keys; ? explains them")
        return True

    def _edit(self, offer: Offer) -> bool:
        self._draft = self._draft or Draft(self.review.workspace.sources.file(offer.fix.path), offer)
        try:
            self.review.accept_edited(offer, self._draft.edit())
        except EditRefused as refusal:
            return self._refuse(str(refusal))
        return True

    def _verify(self, offer: Offer) -> bool:
        try:
            self.screen.say([*self.verify(offer), Line()])
        except (UsageError, FileError) as error:
            self._refuse(str(error))
        return False

    def _tell(self, text: str) -> None:
        self.screen.say([Line(text)])

    def _refuse(self, reason: str) -> bool:
        self.screen.say([Line(f"Not done: {reason}.", "red")])
        return False
