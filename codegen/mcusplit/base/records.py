"""The base of everything that is stored in a project's files."""

import msgspec


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Data that is stored in a file, and checked against its annotations when it is read."""
