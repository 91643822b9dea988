"""Respells the shared statements so that PostgreSQL has only one way to run them: from the given keys.

A queue is often vacuumed while empty, and then filled. Believing that a table has one row, the planner
would put it on the outside of a join, and read all of it for each batch.
"""

import re
from itertools import accumulate
from operator import indexOf

_SUBQUERIES = {
    r"(?<=\w )IN": "= ANY(ARRAY({}))",
    r"(?<=\) )IN": "IN ({}) IS TRUE",  # neither this nor the next can be made into a join
    r"EXISTS": "EXISTS ({} OFFSET 0)",
}
# Unlike a plain equality, this gives no excuse to walk the key's index in order.
_JOIN_ON_KEY = re.compile(r"\b(job\.id|it\.lane) = (\S+)")


def keys_first(sql: str) -> str:
    for opening, spelling in _SUBQUERIES.items():
        for found in reversed(list(re.finditer(rf"{opening} (?=\(\s*SELECT)", sql))):
            rest = sql[found.end() :]
            end = indexOf(accumulate((character == "(") - (character == ")") for character in rest), 0)
            sql = sql[: found.start()] + spelling.format(rest[1:end]) + rest[end + 1 :]
    return _JOIN_ON_KEY.sub(r"\1 = ANY(ARRAY[\2])", sql)
