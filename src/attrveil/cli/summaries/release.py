"""The decision on an exact release, then what changed and what each attack found."""

from attrveil.cli.console import print_decision, print_table, say
from attrveil.report.commands.release import attack_rows
from attrveil.report.decision import Json, figure

_SHOWN_COLUMNS, _SHOWN_SEARCHES = 20, 3


def summarise(result: Json) -> None:
    print_decision(result)
    if table := result["table"]:
        columns = sorted(table["columns"], key=lambda each: each["unchanged"])
        print_table(
            ["Column", "Unchanged", "Cells changed"],
            [
                [each["name"], f"{each['unchanged']:.1%}", f"{each['changed']:,}"]
                for each in columns[:_SHOWN_COLUMNS]
            ],
        )
        if len(columns) > _SHOWN_COLUMNS:
            say(f"{len(columns) - _SHOWN_COLUMNS} more columns changed less.", "dim")
    attacks = attack_rows(result, _SHOWN_SEARCHES)
    print_table(
        ["Attacker", "To hide", "Gain in advantage"],
        [[who, hidden, figure(gain)] for who, hidden, _, gain, _ in attacks],
    )
    say("Advantage: 0 is guessing, 1 is always right. Brackets hold 95% intervals.", "dim")
