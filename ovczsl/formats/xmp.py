"""Keywords in an XMP packet. It records which ones ovczsl added, so that only those are ever replaced."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from lxml import etree

FORMAT_VERSION = 1
# From the widest word to the narrowest, as ("apple", "red").
Keyword = tuple[str, ...]

_SPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "ovczsl": "urn:ovczsl:xmp/",
}
_FLAT = "dc:subject"
_SEPARATORS = {"digiKam:TagsList": "/", "lr:hierarchicalSubject": "|"}
_RECORDS = {
    _FLAT: "ovczsl:addedFlat",
    "digiKam:TagsList": "ovczsl:addedDigiKam",
    "lr:hierarchicalSubject": "ovczsl:addedLightroom",
}
_VERSION = "ovczsl:formatVersion"
_EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_SPACES["rdf"]}"/></x:xmpmeta>'.encode()
_NOT_IN_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")


class Packet:
    """What cannot be read, or could not be changed without loss, raises a ValueError."""

    def __init__(self, content: bytes = b"") -> None:
        if b"<!DOCTYPE" in content.replace(b"\0", b""):
            raise ValueError("it has a DOCTYPE, which XMP forbids")
        parser = etree.XMLParser(resolve_entities=False, no_network=True)
        try:
            self._root = etree.fromstring(content or _EMPTY, parser)
        except etree.XMLSyntaxError as error:
            raise ValueError(f"it is not valid XML ({error.msg})") from error
        self._rdf: Any = next(self._root.iter(_tag("rdf:RDF")), None)
        if self._rdf is None:
            raise ValueError("it is not XMP")
        versions = self._rdf.xpath(f"*/{_VERSION}/text() | */@{_VERSION}", namespaces=_SPACES)
        if any(version != str(FORMAT_VERSION) for version in versions):
            raise ValueError("a later ovczsl wrote it")
        self._has_version = bool(versions)

    def content(self) -> bytes:
        return bytes(etree.tostring(self._root.getroottree(), encoding="utf-8")) + b"\n"

    def copy_keywords(self, other: "Packet") -> None:
        for name, words in {name: other._words(name) for name in _RECORDS}.items():
            self._set(name, words)

    def replace_ours(self, keywords: Sequence[Keyword]) -> bool:
        """Returns whether anything changed."""
        before = {name: self._words(name) for name in _RECORDS}
        theirs = {name: _without(before[name], self._words(record)) for name, record in _RECORDS.items()}
        ours = [tuple(_NOT_IN_XML.sub(" ", word) for word in keyword) for keyword in keywords]
        # A program reads only the list that it likes best. So a list that we begin must not hide the user's keywords.
        nested = [tuple(text.split(sign)) for name, sign in _SEPARATORS.items() for text in theirs[name]]
        nested += [(word,) for word in _without(theirs[_FLAT], (word for keyword in nested for word in keyword))]
        for name, record in _RECORDS.items():
            kept = theirs[name] or list(dict.fromkeys(_spelt(nested if ours else [], name)))
            added = _without(dict.fromkeys(_spelt(ours, name)), kept)
            self._set(name, kept + added)
            self._set(record, added)
        if ours and not self._has_version:
            self._new_property(_VERSION).text = str(FORMAT_VERSION)
            self._has_version = True
        return any(set(self._words(name)) != set(words) for name, words in before.items())

    def _list(self, name: str) -> Any:
        found = self._rdf.xpath(f"*/{name} | */@{name}", namespaces=_SPACES)
        lists = self._rdf.xpath(f"*/{name}/rdf:Bag | */{name}/rdf:Seq", namespaces=_SPACES)
        if len(found) > 1 or len(lists) != len(found):
            raise ValueError(f"its {name} is not one list")
        return lists[0] if lists else None

    def _words(self, name: str) -> list[str]:
        items = self._list(name)
        return [] if items is None else [item.text or "" for item in items.findall(_tag("rdf:li"))]

    def _set(self, name: str, words: Sequence[str]) -> None:
        """The items that stay are left as they are."""
        if set(words) == set(present := self._words(name)):
            return
        items = self._list(name)
        if items is None:
            items = etree.SubElement(self._new_property(name), _tag("rdf:Seq" if "digiKam:" in name else "rdf:Bag"))
        for item in items.findall(_tag("rdf:li")):
            if (item.text or "") not in words:
                items.remove(item)
        for word in _without(words, present):
            etree.SubElement(items, _tag("rdf:li")).text = word
        if not words:
            items.getparent().getparent().remove(items.getparent())

    def _new_property(self, name: str) -> Any:
        description = self._rdf.find(_tag("rdf:Description"))
        if description is None:
            description = etree.SubElement(self._rdf, _tag("rdf:Description"), {_tag("rdf:about"): ""}, _SPACES)
        prefix = name.partition(":")[0]
        element = etree.SubElement(description, _tag(name), nsmap={prefix: _SPACES[prefix]})
        element.tail = "\n"
        return element


def _tag(name: str) -> str:
    prefix, _, local = name.partition(":")
    return f"{{{_SPACES[prefix]}}}{local}"


def _without(words: Iterable[str], others: Iterable[str]) -> list[str]:
    left_out = set(others)
    return [word for word in words if word not in left_out]


def _spelt(keywords: Iterable[Keyword], name: str) -> list[str]:
    if name == _FLAT:
        return [word for keyword in keywords for word in keyword]
    sign = _SEPARATORS[name]
    return [sign.join(word.replace(sign, "-") for word in keyword) for keyword in keywords]
