"""Short names for parametrized tests whose parameters hold whole files."""


def text_only_id(value: object) -> str:
    """For `ids=`: names a case by its text parameters, and leaves a file's bytes out."""
    if isinstance(value, str):
        return value
    return ""
