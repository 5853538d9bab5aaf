"""Just enough of pprof's wire format for the tests, sharing no code with ktally."""

import collections
import gzip


def varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def fields(data):
    """A message's values by field number."""
    found, at = collections.defaultdict(list), 0
    while at < len(data):
        tag, at = varint(data, at)
        value, at = varint(data, at)
        if tag & 7 == 2:
            value, at = data[at:at + value], at + value
        found[tag >> 3].append(value)
    return found


def numbers(values):
    """A repeated field, packed or not."""
    found = []
    for value in values:
        at = 0
        if isinstance(value, int):
            found.append(value)
        while isinstance(value, bytes) and at < len(value):
            number, at = varint(value, at)
            found.append(number)
    return found


def one(message, number):
    return message[number][-1] if message[number] else 0


class Profile:
    """`samples` holds (function names from the root, values, labels)."""

    def __init__(self, data):
        data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
        top = fields(data)
        self.size, self.time_ns = len(data), one(top, 9)
        self.strings = strings = [text.decode() for text in top[6]]
        self.types = [(strings[one(kind, 1)], strings[one(kind, 2)]) for kind in map(fields, top[1])]
        self.period_type = [(strings[one(kind, 1)], strings[one(kind, 2)]) for kind in map(fields, top[11])]
        names = {one(function, 1): strings[one(function, 2)] for function in map(fields, top[5])}
        places = {one(place, 1): [names[one(fields(line), 1)] for line in place[4]] for place in map(fields, top[4])}
        self.ids = [*names, *places, *(one(fields(mapping), 1) for mapping in top[3])]
        self.samples = [([name for place in numbers(sample[1]) for name in places[place]][::-1],
                         numbers(sample[2]), {strings[one(label, 1)]: strings[one(label, 2)] for label in map(fields, sample[3])})
                        for sample in map(fields, top[2])]
