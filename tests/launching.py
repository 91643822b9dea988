from unittest import mock

from tests import harness


def launched_by(*command):
    """Within this context, the harness runs this command in place of `jobd`."""
    return mock.patch.object(harness, "JOBD", command)
