"""What a Redis server's settings mean for the jobs in it."""

import contextlib

from jobd.core.errors import ConfigError, StoreUnavailable
from jobd.store.contract import Vitals
from jobd.store.redis.server import Server


def read_vitals(server: Server) -> Vitals:
    """Raises ConfigError for a server that can't be trusted with jobs."""
    server.call("GET", server.prefix + "format")  # in a Cluster, this leads to the node that has our keys
    facts: dict[str, str] = {}
    with contextlib.suppress(StoreUnavailable):  # hosts and ACLs hide these commands
        facts |= dict(line.partition(":")[::2] for line in server.call("INFO").decode().splitlines())
        for setting in ("appendfsync", "no-appendfsync-on-rewrite", "save"):
            for value in server.call("CONFIG", "GET", setting)[1:]:
                facts[setting] = value.decode()
    server.call("PING")  # a command that is hidden, then, and not a server that has gone
    if int(facts.get("redis_version", "7").partition(".")[0]) < 7:
        raise ConfigError(f"{server.label} runs Redis {facts['redis_version']}, and jobd needs 7 or later")
    # The volatile policies evict only keys with a TTL, and none of ours has one.
    if (policy := facts.get("maxmemory_policy", "")).startswith("allkeys"):
        raise ConfigError(
            f"{server.label} has maxmemory-policy {policy}, which deletes jobs when memory runs short. "
            "Set `maxmemory-policy noeviction`, or give jobd a Redis of its own"
        )
    risks = [_on_restart(facts)]
    if not policy:
        risks.append("Redis hides its eviction policy; any but noeviction can delete jobs")
    if facts.get("connected_slaves", "0") != "0":
        risks.append("Redis replicates in the background, so a failover can lose the latest writes")
    return Vitals(int(facts.get("used_memory", 0)), [risk for risk in risks if risk])


def _on_restart(facts: dict[str, str]) -> str | None:
    remedy = "`appendonly yes` with `appendfsync always` loses none"
    if facts.get("aof_enabled") == "0":
        lost = "every job" if facts.get("save") == "" else "every job since its last snapshot"
        return f"if Redis crashes it loses {lost}; {remedy}"
    sync = facts.get("appendfsync")
    if sync != "no" and facts.get("no-appendfsync-on-rewrite") == "yes":
        return (
            "if Redis's machine loses power during a snapshot or rewrite it can lose about 30 s of jobs; "
            "set `no-appendfsync-on-rewrite no`"
        )
    if sync == "always":
        return None
    span = {"everysec": "the last second or two of", "no": "about 30 s of"}.get(sync or "")
    if span is None:
        return f"Redis hides its persistence settings, so a crash may lose jobs; {remedy}"
    return f"if Redis's machine loses power it can lose {span} jobs; {remedy}"
