import pytest

from ovczsl.errors import ModelError
from ovczsl.formats.versions import migrated, unchanged

STEPS = [lambda fields: fields | {"size": fields["size"] + 1}, unchanged, lambda fields: {"size": fields["size"] * 10}]


@pytest.mark.parametrize(("version", "size"), [(1, 20), (2, 10), (3, 10), (4, 1)])
def test_the_steps_from_the_stored_version_on_are_applied_in_order(version, size):
    assert migrated({"format_version": version, "size": 1}, STEPS, "a.json") == {"format_version": 4, "size": size}


def test_a_newer_version_is_refused():
    with pytest.raises(ModelError, match=r"a.json has format version 5, .* up to version 4\. Upgrade ovczsl\."):
        migrated({"format_version": 5}, STEPS, "a.json", ModelError)


@pytest.mark.parametrize("fields", [{}, [], {"format_version": 0}, {"format_version": "1"}, {"format_version": 1.5}])
def test_an_invalid_version_reads_as_damage(fields):
    with pytest.raises((KeyError, TypeError, ValueError)):
        migrated(fields, STEPS, "a.json")
