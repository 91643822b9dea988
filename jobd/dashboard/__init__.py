"""The web dashboard. It reads the store directly, so it shows the whole fleet and needs no daemon."""

from jobd.dashboard.app import create_app

__all__ = ["create_app"]
