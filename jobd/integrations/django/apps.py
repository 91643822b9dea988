from django.apps import AppConfig

from jobd.client import holding
from jobd.integrations.django.atomic import Atomic


class JobdConfig(AppConfig):  # type: ignore[misc]
    name = "jobd.integrations.django"
    label = "jobd"

    def ready(self) -> None:
        holding.framework = Atomic()
