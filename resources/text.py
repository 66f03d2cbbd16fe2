"""The one place where bytes of an undeclared encoding become text."""

import codecs
import json

ONE_BYTE_ENCODING = "cp1252"
"""What is assumed for text that is not Unicode. Other one-byte encodings look the same."""


def encoding_of(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 if the bytes are that, and else `ONE_BYTE_ENCODING`."""
    from bs4.dammit import UnicodeDammit

    # The JSON module tells the forms of Unicode apart, also with no byte order mark.
    unicode = json.detect_encoding(data)
    # Latin-1 takes any bytes, so the library never comes to its own guesses.
    found = UnicodeDammit(data or b" ", known_definite_encodings=[unicode, "latin-1"]).original_encoding
    if found == "latin-1" and unicode == "utf-8":
        return ONE_BYTE_ENCODING
    return codecs.lookup(unicode).name.removesuffix("-sig")


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text, without its byte order mark. Raises UnicodeDecodeError if it is in none of the encodings."""
    return data.decode(encoding or encoding_of(data)).lstrip("\ufeff")
