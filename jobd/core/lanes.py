"""Lanes: their names, their limits, and who may start how many jobs. Times are milliseconds."""

from collections.abc import Collection, Sequence

from msgspec import Struct, json

from jobd.core.records import to_json

PLAIN = ""
"""The lane of jobs that name none."""

_NAME_LENGTH = 120
_BUCKETS = 64
_LOOK_AGAIN_AT_PAUSED = 1000


class Rules(Struct, array_like=True, frozen=True):
    """A lane's limits, or a whole queue's. Stores read the first three fields by position."""

    max_running: int | None = None
    ordered: bool = False
    window: int | None = None
    rate: int | None = None
    """Starts in any `window`."""


class Offer(Struct, gc=False):
    """A lane whose pointer has vested, or a queue as a whole."""

    lane: str
    vested_at: int
    rules: str | None = None
    running: int = 0
    """Like the rest, given only where there are rules."""
    starts: str | None = None
    """Earlier claims, as `Grant.starts` left them."""
    taken: int = 0
    """How many jobs the latest claim really got, and when. Only the store can know that."""
    taken_at: int = 0


class Grant(Struct, array_like=True, gc=False, omit_defaults=True):
    lane: str
    count: int
    """At most so many. The lane goes to the back if it gives any."""
    not_before: int = 0
    starts: str | None = None


class Allowance(Struct):
    count: int
    cause: str | None
    """The limit that makes it 0."""
    not_before: int
    starts: str | None


class Admission(Struct):
    queue: Grant
    lanes: list[Grant]
    needs_idle: bool
    """Limits are in play, so jobs are claimed only for idle workers."""


def lane_id(name: str, template: str) -> str:
    return lane_prefix(name) + _part(template)


def lane_prefix(name: str) -> str:
    """How the ids of all lanes of this name start, whatever their templates."""
    return _part(name) + "@"


def lane_parts(lane: str) -> tuple[str, str]:
    name, _, template = (part.replace("%40", "@").replace("%25", "%") for part in lane.partition("@"))
    return name, template


def digest(text: str) -> str:
    import hashlib  # it loads OpenSSL, which most daemons and workers can do without

    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def _part(text: str) -> str:
    if len(text) > _NAME_LENGTH or not text.isprintable():
        # Short and printable, so that it names the same lane when an operator gives it back.
        shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:_NAME_LENGTH])
        text = f"{shown[: _NAME_LENGTH // 2]}~{digest(text)}"
    return text.replace("%", "%25").replace("@", "%40")


decode_rules = json.Decoder(Rules).decode
_decode_starts = json.Decoder(list[tuple[int, int]]).decode


def allowance(offer: Offer, rules: Rules, wanted: int, now: int) -> Allowance:
    allowed = Allowance(wanted, None, 0, None)
    if rules.max_running is not None and (room := rules.max_running - offer.running) < wanted:
        allowed.count, allowed.cause = max(0, room), "max_running" if room <= 0 else None
    if rules.rate is None or rules.window is None:
        return allowed
    starts = _decode_starts(offer.starts) if offer.starts else []
    if offer.taken:
        # Claims close in time share an entry, at the later time: short, and on the safe side.
        width = rules.window // _BUCKETS + 1
        same = starts and starts[-1][0] // width == offer.taken_at // width
        starts.append((offer.taken_at, offer.taken + (starts.pop()[1] if same else 0)))
    starts = [(at, count) for at, count in starts if at + rules.window >= now]
    room = rules.rate - sum(count for _, count in starts)
    allowed.count, allowed.starts = max(0, min(allowed.count, room)), to_json(starts)
    for at, count in starts:
        if room > 0:
            break
        room, allowed.not_before, allowed.cause = room + count, at + rules.window + 1, "rate"
    return allowed


def admit(
    queue: Offer,
    rules: Rules | None,
    lanes: Sequence[Offer],
    limit: int,
    idle: int,
    paused: Collection[str],
    now: int,
) -> Admission:
    """Share `limit` evenly among the lanes, longest waiting first. `paused` holds lane prefixes."""
    whole = allowance(queue, rules or Rules(), limit, now)
    grants: list[Grant] = []
    open_lanes: list[tuple[str, Allowance | None]] = []
    needs_idle = rules is not None
    for offer in lanes:
        if paused and offer.lane[: offer.lane.find("@") + 1] in paused:
            starts = offer.rules and allowance(offer, decode_rules(offer.rules), 0, now).starts
            grants.append(Grant(offer.lane, 0, now + _LOOK_AGAIN_AT_PAUSED, starts))
        elif offer.rules is None:
            open_lanes.append((offer.lane, None))
        elif (allowed := allowance(offer, decode_rules(offer.rules), limit, now)).count:
            open_lanes.append((offer.lane, allowed))
            needs_idle = True
        else:
            grants.append(Grant(offer.lane, 0, allowed.not_before, allowed.starts))

    left = min(whole.count, idle) if needs_idle else whole.count
    for others, (lane, cap) in zip(range(len(open_lanes), 0, -1), open_lanes, strict=True):
        if not left:
            break
        share = -(-left // others)
        grant = Grant(lane, share) if cap is None else Grant(lane, min(share, cap.count), 0, cap.starts)
        grants.append(grant)
        left -= grant.count
    return Admission(
        Grant(PLAIN, whole.count, whole.not_before, whole.starts), grants, needs_idle and whole.count > 0
    )
