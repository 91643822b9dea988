"""How the daemon and its queues are doing."""

import contextlib
import time
from typing import Annotated, Any

import typer

from jobd.cli import output
from jobd.cli.command import AsJson
from jobd.cli.operator import Operator, Stopped
from jobd.cli.target import Target
from jobd.core.errors import EXIT_FAILED, EXIT_UNAVAILABLE, NoDaemon
from jobd.ops.fleet import Fleet, Inspect
from jobd.ops.outbox import Outboxes
from jobd.ops.queues import COUNTS, Queues
from jobd.ops.requests import Health, Status, StoreRequest

_STALE_AFTER = 2
_WAIT_FOR_STORE = 2
_WATCH_EVERY = 1
_STOPPED = {"state": "stopped", "pid": None, "healthy": False, "boot_error": None}


def status(
    target: Target,
    fleet: Annotated[bool, typer.Option("--all", help="Also list every daemon on this store.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh each second, until Ctrl-C.")] = False,
    json: AsJson = False,
) -> None:
    """Show the queues and the workers."""
    operator = Operator(target)
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch(operator, fleet, json)
        return
    report = _report(operator, fleet)
    if json:
        output.as_json(report)
    else:
        _print_status(report)
    if report["state"] == "stopped" and all(daemon["silent"] for daemon in report.get("daemons") or ()):
        raise typer.Exit(EXIT_UNAVAILABLE)
    if report["store_error"] or report["boot_error"] or _is_paused(report):
        raise typer.Exit(EXIT_FAILED)


def _watch(operator: Operator, fleet: bool, json: bool) -> None:
    while True:
        try:
            report = _report(operator, fleet)
        except NoDaemon as error:  # such as one that is restarting
            output.note(str(error))
        else:
            if json:
                output.as_json(report)
            else:
                output.start_frame()
                _print_status(report)
        time.sleep(_WATCH_EVERY)


def _report(operator: Operator, fleet: bool) -> dict[str, Any]:
    try:
        report: dict[str, Any] = operator.ask(Status())
    except Stopped:
        reply = operator.reply_to(Queues())
        report = _STOPPED | {
            "store": reply.store,
            "store_error": reply.error,
            "queues": reply.result or {},
            "workers": [],
        }
    if fleet:
        report["daemons"] = _ask_store(operator, Fleet(), report)
    report["outboxes"] = _ask_store(operator, Outboxes(), report)
    vitals = _ask_store(operator, Inspect(), report) or {}
    return report | {"store_size": vitals.get("size"), "store_risks": vitals.get("risks")}


def health(target: Target, json: AsJson = False) -> None:
    """Probe the local daemon, without touching the store."""
    operator = Operator(target)
    try:
        report = operator.ask(Health()) | {"store": operator.store_label}
    except Stopped:
        if json:
            output.as_json(_STOPPED | {"store": None})
        raise
    if json:
        output.as_json(report)
    else:
        _print_daemon(report)
    if not report["healthy"]:
        raise typer.Exit(EXIT_FAILED)


def _ask_store(operator: Operator, request: StoreRequest, report: dict[str, Any]) -> Any:
    """None if the store is failing, and then the report says how. Such a store isn't waited for again."""
    if report["store_error"]:
        return None
    try:
        reply = operator.reply_to(request, within=_WAIT_FOR_STORE)
    except NoDaemon:
        report["store_error"] = f"{report['store']} gave no answer within {_WAIT_FOR_STORE} s"
        return None
    report["store_error"] = reply.error
    return reply.result


def _is_paused(report: dict[str, Any]) -> bool:
    """Whether a pause keeps work from a daemon."""
    return any(queue["paused"] and queue["served"] for queue in report["queues"].values())


def _print_daemon(report: dict[str, Any]) -> None:
    pid = f" (pid {report['pid']})" if report["pid"] else ""
    output.say(f"Daemon: {report['state']}{pid}", "green" if report["healthy"] else "red")
    output.say(f"Store:  {report['store']}")
    if report["boot_error"]:
        output.say(f"Workers can't start:\n{report['boot_error'].rstrip()}", "red")


def _print_status(report: dict[str, Any]) -> None:
    _print_daemon(report)
    if report["store_error"]:
        output.say(f"Store error: {report['store_error']}", "red")
    for risk in report["store_risks"] or ():
        output.say(f"Risk:   {risk}", "yellow")
    if (age := report.get("counts_age") or 0) > _STALE_AFTER:
        output.say(f"The counts are {output.age(age)} old.", "yellow")
    if queues := report["queues"]:
        output.say()
        output.table(
            ["QUEUE", *map(str.upper, COUNTS), "OLDEST", ""],
            [
                [name, *(queue[key] for key in COUNTS), output.age(queue["oldest_age"]), _remark(queue)]
                for name, queue in queues.items()
            ],
        )
    if paused := [[name, *lane] for name, queue in queues.items() for lane in queue["paused_lanes"].items()]:
        output.say()
        output.table(["QUEUE", "PAUSED LANE", "WAITING"], paused)
    if outboxes := report["outboxes"]:
        output.say()
        output.table(["OUTBOX", "BACKLOG", "OLDEST", "SET ASIDE", "SEEN"], map(_outbox, outboxes))
        for error in filter(None, (outbox["error"] for outbox in outboxes)):
            output.say(f"Outbox error: {error}", "red")
    if workers := report["workers"]:
        output.say()
        output.table(
            ["WORKER", "SUPERVISOR", "QUEUES", "RELEASE", "DOING"],
            [
                [each["pid"], each["supervisor"], ",".join(each["queues"]), each["release"], _doing(each)]
                for each in workers
            ],
        )
    if exits := report.get("worker_exits"):
        output.say(f"\nWorker exits: {output.tally(exits)}")
    if daemons := report.get("daemons"):
        output.say()
        output.table(
            ["DAEMON", "HOST", "PID", "STATE", "SEEN", "WORKERS", "QUEUES", "RELEASE"], map(_member, daemons)
        )
        if any(daemon["silent"] for daemon in daemons):
            output.say("If a silent daemon is dead, `jobd recover DAEMON` returns its jobs now.", "yellow")
    elif daemons is not None:
        output.say("\nNo daemon is registered in this store.")


def _outbox(outbox: dict[str, Any]) -> list[object]:
    seen = f"{output.age(outbox['seen_ago'])} ago"
    return [
        outbox["database"],
        outbox["backlog"],
        output.age(outbox["oldest_age"]),
        outbox["set_aside"],
        seen,
    ]


def _member(daemon: dict[str, Any]) -> list[object]:
    return [
        daemon["id"],
        daemon["host"],
        daemon["pid"],
        "silent" if daemon["silent"] else daemon["state"],
        f"{output.age(daemon['seen_ago'])} ago",
        len(daemon["workers"]),
        ",".join(daemon["queues"]),
        daemon["release"],
    ]


def _remark(queue: dict[str, Any]) -> str:
    remarks = {"paused": queue["paused"], "not served by any daemon": queue.get("served") is False}
    return ", ".join(remark for remark, applies in remarks.items() if applies)


def _doing(worker: dict[str, Any]) -> str:
    jobs = ", ".join(f"{job['id']} {job['job']} ({output.age(job['seconds'])})" for job in worker["jobs"])
    if worker["state"] == "ready":
        return jobs or "idle"
    return f"{worker['state']}: {jobs}" if jobs else str(worker["state"])
