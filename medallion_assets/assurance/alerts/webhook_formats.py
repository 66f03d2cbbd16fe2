"""An alert as each chat service's webhook takes it. None may read a reason or a file's name as formatting."""

import json
import re
from collections.abc import Callable, Mapping

Message = dict[str, object]

# Teams refuses a post of more than 28 KB, and measures it after it has escaped the card's JSON once more.
# That can double its size.
_LARGEST_TEAMS_MESSAGE = 12_000
_CUT = "… (cut to fit Teams)"
# Even a run of plain text has `{{DATE(…)}}` and `{{TIME(…)}}` filled in, unless the braces stand in two runs.
_BETWEEN_BRACES = re.compile(r"(?<=\{)(?=\{)")


def slack_message(text: str, facts: Mapping[str, object]) -> Message:
    """Slack shows `text`, and ignores the facts."""
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {"text": escaped, "mrkdwn": False, **facts}


def teams_message(text: str, facts: Mapping[str, object]) -> Message:
    """A message with one Adaptive Card, which holds as much of the text as fits."""
    message = _card_message(text, facts)
    while text and len(json.dumps(message)) > _LARGEST_TEAMS_MESSAGE:
        text = text[: len(text) * 9 // 10]
        message = _card_message(text + _CUT, facts)
    return message


def _card_message(text: str, facts: Mapping[str, object]) -> Message:
    headline, *lines = text.split("\n")
    color = "Good" if facts.get("event") == "recovered" else "Attention"
    body = [_paragraph(headline, weight="Bolder", color=color)]
    body += [_paragraph(line) for line in lines if line.strip()]
    body.append(_paragraph(f"Assay alert {facts['id']}", size="Small", isSubtle=True))
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": {"width": "Full"},
        "body": body,
    }
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    return {"type": "message", "attachments": [attachment]}


def _paragraph(text: str, **style: object) -> Message:
    """A `TextBlock` and a `FactSet` would read Markdown. A `TextRun` does not."""
    runs = [{"type": "TextRun", "text": part, **style} for part in _BETWEEN_BRACES.split(text)]
    return {"type": "RichTextBlock", "inlines": runs}


WEBHOOK_FORMATS: dict[str, Callable[[str, Mapping[str, object]], Message]] = {
    "slack": slack_message,
    "teams": teams_message,
}
