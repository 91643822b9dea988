from typing import Any

from django.db import migrations

from jobd.store.outbox import TABLES


def create_tables(apps: Any, editor: Any) -> None:
    if editor.connection.vendor in ("sqlite", "postgresql"):
        for statement in TABLES:
            editor.execute(statement)


class Migration(migrations.Migration):  # type: ignore[misc]
    initial = True
    # Going back keeps the tables, which may hold jobs that are not yet relayed.
    operations = [migrations.RunPython(create_tables, migrations.RunPython.noop)]
