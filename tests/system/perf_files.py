"""Writes small perf.data files."""

import struct
from dataclasses import dataclass

MAPPING_AT = 0x400000
KERNEL = 0xFFFFFFFF81000000
FIELDS = 1 << 16 | 1 << 8 | 0b111  # The event's ID, the period, the time, the thread and the address.
SAMPLE_ID_ALL = 1 << 18
ONLY_ARCH = struct.pack("<4Q", 1 << 6, 0, 0, 0)


@dataclass
class Event:
    config: int = 0
    id: int = 1
    attr_size: int = 128

    def attr(self):
        start = struct.pack("<IIQQQQQ", 0, self.attr_size, self.config, 1000, FIELDS, 0, SAMPLE_ID_ALL)
        return start.ljust(self.attr_size, b"\0")


def framed(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def padded(text):
    return text.encode() + bytes(8 - len(text) % 8)


def record_of(kind, body, time, misc=0, event=1):
    return framed(kind, body + struct.pack("<IIQQ", 0, 0, time, event), misc)


def sample(time, pid, address=MAPPING_AT, period=1, event=1):
    return framed(9, struct.pack("<QQIIQQ", event, address, pid, pid, time, period), 1 if address >= KERNEL else 2)


def mapping(time, pid, path, start=MAPPING_AT, size=0x1000):
    return record_of(1, struct.pack("<IIQQQ", pid, pid, start, size, 0) + padded(path), time, 2)


def comm(time, pid):
    """That of an exec."""
    return record_of(3, struct.pack("<II", pid, pid) + padded("name"), time, 1 << 13)


def fork(time, parent, pid):
    return record_of(7, struct.pack("<IIIIQ", pid, parent, pid, parent, time), time)


def lost(time, count):
    return record_of(2, struct.pack("<QQ", 1, count), time)


def round_end():
    return framed(68, b"")


def pipe_format(events, records):
    attrs = (framed(64, event.attr() + struct.pack("<Q", event.id)) for event in events)
    return b"".join([b"PERFILE2", struct.pack("<Q", 16), *attrs, *records])


def file_format(events, records):
    """With one feature after the data: the architecture."""
    header_size, data = 104, b"".join(records)
    ids = b"".join(struct.pack("<Q", event.id) for event in events)
    attrs = b"".join(event.attr() + struct.pack("<QQ", header_size + 8 * i, 8) for i, event in enumerate(events))
    attrs_at = header_size + len(ids)
    data_at = attrs_at + len(attrs)
    sections = struct.pack("<6Q", attrs_at, len(attrs), data_at, len(data), 0, 0)
    header = b"PERFILE2" + struct.pack("<QQ", header_size, len(attrs) // len(events)) + sections + ONLY_ARCH
    feature = struct.pack("<QQI", data_at + len(data) + 16, 12, 8) + padded("x86_64")
    return header + ids + attrs + data + feature
