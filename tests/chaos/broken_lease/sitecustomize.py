"""For `--break-lease`: a daemon that loads this records an outcome whoever holds the job's lease."""

from msgspec.structs import replace

from jobd.daemon.outcomes import Outcomes

honest_change = Outcomes.change


def change(self, store):
    made = honest_change(self, store)
    holders = {job.id: job.lease for job in store.get([move.id for move in made.moves])}
    made.moves = [replace(move, lease=holders.get(move.id) or move.lease) for move in made.moves]
    return made


Outcomes.change = change
