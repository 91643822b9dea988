"""The process that runs job code."""


def main(version: str, plan: bytes, descriptors: dict[str, int]) -> None:
    """Where a spawned worker starts. The daemon imports this much, and none of what follows."""
    from jobd.worker.boot import boot

    boot(version, plan, descriptors)
