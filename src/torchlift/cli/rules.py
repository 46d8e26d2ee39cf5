from __future__ import annotations

import click

from torchlift.cli.options import complete_rule_names
from torchlift.cli.output import show
from torchlift.report.text import Line
from torchlift.rewrite.registry import installed_rules, select_rules


@click.command()
@click.argument("name", required=False, shell_complete=complete_rule_names)
def rules(name: str | None) -> None:
    """List the rules, or explain one rule or family."""
    chosen = select_rules([name]) if name else installed_rules()
    if name is None:
        width = max(len(rule.name) for rule in chosen)
        show(
            [
                *(Line(f"{rule.name:<{width}}  {rule.summary}") for rule in chosen),
                Line(),
                Line("`torchlift rules NAME` explains one.", "dim"),
            ]
        )
        return
    for rule in chosen:
        show([Line(rule.name, "bold"), Line(), *map(Line, rule.doc.split("\n")), Line()])
