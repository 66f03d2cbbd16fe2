"""XML as a stream of finished elements, in bounded memory. No entity is ever expanded."""

from collections.abc import Iterable, Iterator
from itertools import chain
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element, XMLPullParser

from defusedxml import DTDForbidden
from defusedxml.ElementTree import DefusedXMLParser

from medallion_assets.sources.reading import RejectedError, past_limit

if TYPE_CHECKING:
    from medallion_assets.contracts.file_options import Limits

XML_BLOCK_BYTES = 64 * 1024


def elements(
    blocks: Iterable[bytes | str], limits: "Limits", container: str = ""
) -> Iterator[tuple[str, Element]]:
    """Each element as it ends, after the local name of its parent. Raises ParseError for broken XML.

    The children of a `container` come whole. Any other element comes without its children, which came before.
    """
    parser: Any = XMLPullParser(("start", "end"))
    unclosed = [Element("")]
    whole_below = limits.max_depth + 1
    held_bytes = 0
    for block in chain(_without_doctype(blocks), [None]):
        if block is None:
            parser.close()
        else:
            parser.feed(block)
            held_bytes += len(block)
        for event, element in parser.read_events():
            if event == "start":
                unclosed.append(element)
                if len(unclosed) > limits.max_depth + 1:
                    raise past_limit("The nesting of the XML", "max_depth", limits.max_depth)
                if len(unclosed) < whole_below and local_name(element) == container:
                    whole_below = len(unclosed)
                continue
            unclosed.pop()
            if len(unclosed) > whole_below:
                continue
            if len(unclosed) < whole_below:
                whole_below = limits.max_depth + 1
            yield local_name(unclosed[-1]), element
            del unclosed[-1][:1]
            held_bytes = 0
        if held_bytes > limits.max_record_bytes + XML_BLOCK_BYTES:
            raise past_limit("An XML element", "max_record_bytes", limits.max_record_bytes)


def local_name(element: Element) -> str:
    """Its tag without the namespace."""
    return element.tag.rpartition("}")[2]


def _without_doctype(blocks: Iterable[bytes | str]) -> Iterator[bytes | str]:
    """A DOCTYPE can only stand before the first element, so the slower parser that refuses it stops there."""
    started: list[str] = []
    target = SimpleNamespace(start=lambda tag, attributes: started.append(tag))
    guard = DefusedXMLParser(target=target, forbid_dtd=True)
    for block in blocks:
        try:
            if not started:
                guard.feed(block)
        except DTDForbidden:
            raise RejectedError(
                "The XML has a DOCTYPE, which could declare entities. Have the file sent without it."
            ) from None
        yield block
