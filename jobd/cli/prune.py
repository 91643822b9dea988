"""Applying retention on demand."""

from collections import Counter

from typer import BadParameter

from jobd import config
from jobd.cli import output
from jobd.cli.command import AsJson
from jobd.cli.operator import Operator
from jobd.cli.target import Target
from jobd.ops.pruning import Prune


def prune(target: Target, json: AsJson = False) -> None:
    """Delete now what is older than the configuration's `retention`. Waiting jobs stay."""
    if target.socket and not target.config:
        raise BadParameter("with --socket, give --config too: a file found here may be another application's")
    operator = Operator(target)
    step = Prune(config.load_settings(target.config_path, target.env).retention)
    pruned: Counter[str] = Counter()
    while True:
        pruned.update(went := operator.ask(step))
        if not any(went.values()):
            break
    if json:
        return output.as_json({**pruned, "store": operator.store_label})
    failed, completed = (output.counted(pruned[kind], f"{kind} job") for kind in ("failed", "completed"))
    periods = output.counted(pruned["metrics"], "period")
    output.say(f"Pruned {failed}, {completed} and {periods} of metrics in {operator.store_label}")
