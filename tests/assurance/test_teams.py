import json

import pytest

from medallion_assets.assurance.alerts.webhook_formats import teams_message
from tests.assurance.bank import ACCOUNTS, Bank, webhook_server

TEAMS_LIMIT = 28 * 1024
FACTS = {"id": "a1", "event": "incident"}


def runs_of(message):
    """The texts in each paragraph of the card."""
    assert message["type"] == "message"
    (attachment,) = message["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    card = attachment["content"]
    assert card["type"] == "AdaptiveCard"
    assert {block["type"] for block in card["body"]} == {"RichTextBlock"}
    assert {run["type"] for block in card["body"] for run in block["inlines"]} == {"TextRun"}
    return [[run["text"] for run in block["inlines"]] for block in card["body"]]


def lines_of(message):
    return ["".join(runs) for runs in runs_of(message)]


@pytest.mark.project
def test_a_teams_route_gets_a_card_and_its_file_the_usual_line(tmp_path, monkeypatch):
    bank = Bank.demo(tmp_path / "bank", monkeypatch)
    with webhook_server() as hook:
        monkeypatch.setenv("HOOK", hook.url)
        bank.write("governance/owners.yaml", "default: {webhook: '${HOOK}', format: teams, file: all.jsonl}")
        bank.observed[ACCOUNTS, "movement.records"] = 1
        bank.certify()

    (card,) = hook.received
    line = json.loads((bank.root / "all.jsonl").read_text())
    assert "movement.records" in line["text"]
    assert lines_of(card) == [*line["text"].split("\n"), f"Assay alert {line['id']}"]


def test_markdown_mentions_and_date_functions_stay_text():
    reason = '**now** [pay](https://x.example) <at>All</at> {{{DATE(2027-01-31T07:00:00Z)}} "é" \\'

    message = teams_message(f"An incident\n- {reason}", FACTS)

    assert lines_of(message)[1] == f"- {reason}"
    assert not any("{{" in run for runs in runs_of(message) for run in runs)


@pytest.mark.parametrize("filler", ["x", '"', "\\", "💶", "{", "a\n"])
def test_a_long_text_is_cut_to_fit_even_when_teams_escapes_it_again(filler):
    message = teams_message("An incident\n" + filler * 50_000, FACTS)

    first, *_, last, footer = lines_of(message)
    assert len(json.dumps(json.dumps(message))) < TEAMS_LIMIT
    assert (first, footer) == ("An incident", "Assay alert a1")
    assert last.endswith("(cut to fit Teams)")
