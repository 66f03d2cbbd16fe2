"""What Silver should hold, in plain Python that shares nothing with Assay."""

from collections import defaultdict

GONE = object()


def undisputed(events):
    """`events` are (key, time, state). Those that share key and time must agree, or none counts."""
    states = defaultdict(set)
    for key, time, state in events:
        states[key, time].add(state)
    return {moment: next(iter(found)) for moment, found in states.items() if len(found) == 1}


def disputed(events):
    agreed = undisputed(events)
    return [event for event in events if event[:2] not in agreed]


def late(deliveries):
    """How many events came after a delivery that holds a later event of their key."""
    agreed = undisputed([event for events in deliveries for event in events])
    newest = {}
    count = 0
    for events in deliveries:
        moments = [(key, time) for key, time, _ in events if (key, time) in agreed]
        count += sum(time < newest.get(key, time) for key, time in moments)
        for key, time in moments:
            newest[key] = max(time, newest.get(key, time))
    return count


def with_absences(events, held):
    """`held` gives the keys of each snapshot by its time, quarantined rows included."""
    keys = {key for found in held.values() for key in found}
    return [*events, *((key, time, GONE) for time, found in held.items() for key in keys - found)]


def latest(events, is_delete):
    last = {key: state for (key, _), state in sorted(undisputed(events).items())}
    return [(key, *state) for key, state in last.items() if state is not GONE and not is_delete(state)]


def history(events, is_delete, tracked):
    versions, open_version = [], {}
    for (key, time), state in sorted(undisputed(events).items()):
        current, gone = open_version.get(key), state is GONE or is_delete(state)
        if current and not gone and tracked(current["state"]) == tracked(state):
            current["state"] = state
            continue
        if current:
            open_version.pop(key)["to"] = time
        if not gone:
            open_version[key] = {"key": key, "state": state, "from": time, "to": None}
            versions.append(open_version[key])
    return [(each["key"], *each["state"], each["from"], each["to"], each["to"] is None) for each in versions]
