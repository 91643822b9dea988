"""A backend for Django 6's `django.tasks`. Each task is a job, named by its import path."""

import functools
import inspect
import os
import socket
import traceback
from collections.abc import Sequence
from typing import Any

from django.tasks.backends.base import BaseTaskBackend
from django.tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
from django.tasks.signals import task_enqueued, task_finished, task_started
from django.utils import timezone
from django.utils.json import normalize_json

from jobd.client.jobs import Job, job, registry
from jobd.client.run import current
from jobd.core.errors import Release


class JobdBackend(BaseTaskBackend):
    """Its `OPTIONS` are those of `@jobd.job`, for all its tasks."""

    supports_defer = True
    supports_async_task = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, {"QUEUES": []} | params)  # jobd's configuration says which queues exist

    def validate_task(self, task: Task) -> None:
        """Django calls this as a task is defined, so a worker that imports its module has the job."""
        super().validate_task(task)
        self._job_for(task)

    def enqueue(self, task: Task, args: Sequence[Any], kwargs: dict[str, Any]) -> TaskResult:
        super().validate_task(task)
        args, kwargs, at = normalize_json(args), normalize_json(kwargs), task.run_after
        if at is not None and timezone.is_naive(at):  # without USE_TZ
            at = timezone.make_aware(at)
        job_id = self._job_for(task).options(queue=task.queue_name, at=at).dispatch(*args, **kwargs)
        result = self._result(task, job_id, args, kwargs)
        _update(result, enqueued_at=timezone.now())
        task_enqueued.send(type(self), task_result=result)
        return result

    def _job_for(self, task: Task) -> Job[..., Any]:
        known = registry.get(task.module_path)
        if known and getattr(known.function, "__wrapped__", None) is task.func:
            return known

        @functools.wraps(task.func)
        def run(*args: Any, **kwargs: Any) -> Any:
            return self._run(task.using(queue_name=current().queue), args, kwargs)

        # Django hands over plain JSON values, whatever the annotations say.
        parameters = list(inspect.signature(task.func).parameters.values())[int(task.takes_context) :]
        plain = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        run.__signature__ = plain  # type: ignore[attr-defined]
        options: dict[str, Any] = self.options | {"name": task.module_path, "queue": task.queue_name}
        return job(**options)(run)

    def _run(self, task: Task, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        run, now = current(), timezone.now()
        result = self._result(task, run.id, args, kwargs)
        # Django counts attempts by this list, and jobd keeps no record of who made the earlier ones.
        workers = ["unknown"] * (run.attempt - 1) + [f"{socket.gethostname()}:{os.getpid()}"]
        _update(
            result, status=TaskResultStatus.RUNNING, started_at=now, last_attempted_at=now, worker_ids=workers
        )
        task_started.send(type(self), task_result=result)
        context = [TaskContext(task_result=result)] if task.takes_context else []
        try:
            value = normalize_json(task.call(*context, *args, **kwargs))
        except Release:
            raise
        except BaseException as error:
            path = f"{type(error).__module__}.{type(error).__qualname__}"
            errors = [TaskError(exception_class_path=path, traceback=traceback.format_exc())]
            self._finish(result, status=TaskResultStatus.FAILED, errors=errors)
            raise
        self._finish(result, status=TaskResultStatus.SUCCESSFUL, _return_value=value)
        return value

    def _finish(self, result: TaskResult, **fields: Any) -> None:
        _update(result, finished_at=timezone.now(), **fields)
        task_finished.send(type(self), task_result=result)

    def _result(self, task: Task, job_id: str, args: Sequence[Any], kwargs: dict[str, Any]) -> TaskResult:
        return TaskResult(
            task=task,
            id=job_id,
            status=TaskResultStatus.READY,
            args=args,
            kwargs=kwargs,
            backend=self.alias,
            errors=[],
            worker_ids=[],
            **dict.fromkeys(("enqueued_at", "started_at", "last_attempted_at", "finished_at")),
        )


def _update(result: TaskResult, **fields: Any) -> None:
    for name, value in fields.items():
        object.__setattr__(result, name, value)  # it is frozen
