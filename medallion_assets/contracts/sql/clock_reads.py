"""The ways in which SQL reads the clock: by a function, or by text that Spark takes for a time.

'today' is the day of the run wherever Spark needs a date, and '12:00' is noon of that day. Elsewhere both are
plain text, so the types around them decide.
"""

import re
from collections.abc import Iterator

import sqlglot
from sqlglot import TokenType, exp

from medallion_assets.contracts.sql import expressions, spans
from medallion_assets.contracts.sql.expressions import TypeOf

_CLOCK_WORD = re.compile(r"[\x00- ]*(now|today|yesterday|tomorrow)(?![a-z])", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"[\x00- ]*(T\d|\d{1,2}:)")

# What stands for each function, given the moment `{0}`.
_AT_A_MOMENT = {
    "current_date": "CAST({0} AS DATE)",
    "curdate": "CAST({0} AS DATE)",
    "current_timestamp": "{0}",
    "now": "{0}",
    "localtimestamp": "CAST({0} AS TIMESTAMP_NTZ)",
    "current_time": "to_time(date_format({0}, 'HH:mm:ss.SSSSSS'))",
    "unix_timestamp": "unix_timestamp({0})",
}
_NEED_NO_BRACKETS = ("current_date", "current_timestamp", "current_time")

_PARSES_A_TIME = "to_date try_to_date to_timestamp try_to_timestamp to_timestamp_ltz to_timestamp_ntz"
_SHIFTS_A_TIME = """add_months date_add date_sub dateadd timestampadd date_trunc trunc last_day next_day
    from_utc_timestamp to_utc_timestamp convert_timezone sequence try_add try_subtract"""
_MAKES_A_TIME = """make_date make_timestamp make_timestamp_ltz make_timestamp_ntz try_make_timestamp
    now curdate date_from_unix_date timestamp_seconds timestamp_millis timestamp_micros localtimestamp"""
_READS_A_DATE = """year quarter month monthname day dayname dayofmonth dayofweek dayofyear weekday weekofyear
    datediff date_diff timestampdiff timediff months_between unix_date unix_seconds unix_millis unix_micros"""
# These may well take a time of day, and give nothing of its date.
_READS_ANY_PART = "hour minute second extract date_part datepart date_format unix_timestamp to_unix_timestamp"
_MAKES_TEXT = "concat concat_ws format_string to_char to_varchar substr substring left right lower upper trim"

_PARSERS = set(_PARSES_A_TIME.split())
_TAKE_A_DATE = {*_PARSERS, *_SHIFTS_A_TIME.split(), *_READS_A_DATE.split()}
_TAKE_ANY_TIME = {*_TAKE_A_DATE, *_READS_ANY_PART.split()}
_GIVE_A_TIME = {*_PARSERS, *_SHIFTS_A_TIME.split(), *_MAKES_A_TIME.split()}
_GIVE_NO_TIME = {*_READS_A_DATE.split(), *_READS_ANY_PART.split(), *_MAKES_TEXT.split()}
_COMPARE = {"array_contains", "array_position", "nullif", "equal_null"}


def at_moment(text: str, moment: str) -> str:
    """The expression with the SQL `moment` in place of each function that reads the clock."""
    tokens = sqlglot.tokenize(text, read="spark")
    edits = []
    for index, token in enumerate(tokens):
        name = text[token.start : token.end + 1].lower()
        is_a_field = index > 0 and tokens[index - 1].token_type is TokenType.DOT
        if name not in _AT_A_MOMENT or is_a_field:
            continue
        following = [each.token_type for each in tokens[index + 1 : index + 3]]
        if following == [TokenType.L_PAREN, TokenType.R_PAREN]:
            last = tokens[index + 2]
        elif name in _NEED_NO_BRACKETS and TokenType.L_PAREN not in following[:1]:
            last = token
        else:
            continue
        edits.append((spans.Span(text, token.start, last.end + 1), _AT_A_MOMENT[name].format(moment)))
    return spans.splice(text, edits)


def fault(text: str, type_of: TypeOf) -> str | None:
    """Why the expression is refused, if it holds text that Spark would complete from the clock."""
    return next((reason for _, reason in clock_texts(expressions.parse(text), type_of)), None)


def clock_texts(tree: exp.Expr, type_of: TypeOf) -> Iterator[tuple[exp.Expr, str]]:
    """Each such text, with the reason why it is refused."""
    for node in tree.walk():
        value = _constant_text(node) or ""
        is_clock_word = _CLOCK_WORD.match(value) and _is_taken_for_a_time(node, type_of, _TAKE_ANY_TIME)
        is_time_of_day = _TIME_OF_DAY.match(value) and _is_taken_for_a_time(node, type_of, _TAKE_A_DATE)
        if is_clock_word or is_time_of_day:
            reason = (
                f"{value!r} reads the clock here, so no one could replay it. "
                "Write the date in full, or use a column such as _business_date or _ingested_at."
            )
            yield node, reason


def may_be_a_time(node: exp.Expr, type_of: TypeOf) -> bool:
    """Whether it may give a date or a timestamp. A function that is not known may give what it is given."""
    name = spans.call_name(node)
    if isinstance(node, exp.Column):
        return bool(re.search(r"\b(date|timestamp)", type_of(node) or ""))
    if isinstance(node, exp.Cast):
        return any(_is_date_or_timestamp(kind) for kind in node.to.find_all(exp.DataType))
    if name in _GIVE_A_TIME or isinstance(node, exp.CurrentDate | exp.CurrentTimestamp):
        return True
    if name in _GIVE_NO_TIME or isinstance(node, exp.Predicate | exp.DPipe | exp.Count):
        return False
    inputs = expressions.passed_on(node) or node.iter_expressions()
    return any(may_be_a_time(each, type_of) for each in inputs)


def _is_date_or_timestamp(kind: exp.DataType) -> bool:
    return str(kind.this.value).startswith(("DATE", "TIMESTAMP"))


def _constant_text(node: exp.Expr) -> str | None:
    """Spark also joins and trims literals before it looks for these words."""
    if isinstance(node, exp.RawString) or (isinstance(node, exp.Literal) and node.is_string):
        return node.name
    if isinstance(node, exp.Concat | exp.DPipe | exp.Lower | exp.Upper | exp.Trim):
        parts = [_constant_text(child) for child in node.iter_expressions()]
        if None not in parts:
            return "".join(map(str, parts))
    return None


def _is_taken_for_a_time(node: exp.Expr, type_of: TypeOf, by_functions: set[str]) -> bool:
    # The results of a CASE or a coalesce share one type, and so do the items of an array.
    while holder := _holder_of(node):
        if may_be_a_time(holder, type_of):
            return True
        node = holder
    consumer = spans.consumer(node)
    if isinstance(consumer, exp.Cast):
        return may_be_a_time(consumer, type_of)
    if isinstance(node.parent, exp.Add | exp.Sub):
        return True
    if consumer and spans.call_name(consumer) in by_functions:
        return not _is_given_a_format(consumer)
    return any(may_be_a_time(other, type_of) for other in _compared_with(node))


def _holder_of(node: exp.Expr) -> exp.Expr | None:
    consumer = spans.consumer(node)
    if consumer and any(each is node for each in expressions.passed_on(consumer)):
        return consumer
    return consumer if isinstance(consumer, exp.Array) else None


def _is_given_a_format(call: exp.Expr) -> bool:
    """Text that is read by a format takes nothing from the clock."""
    has_format = call.args.get("format") or len(spans.operands(call)) > 1
    return spans.call_name(call) in _PARSERS and bool(has_format)


def _compared_with(node: exp.Expr) -> Iterator[exp.Expr]:
    parent = node.parent
    if isinstance(parent, exp.Like | exp.ILike):
        return
    if parent and (isinstance(parent, exp.Predicate) or spans.call_name(parent) in _COMPARE):
        yield from parent.iter_expressions()
    elif isinstance(parent, exp.Case):
        yield from (branch.this for branch in parent.args["ifs"])
    elif isinstance(parent, exp.If) and isinstance(parent.parent, exp.Case) and parent.parent.this:
        yield parent.parent.this
