"""Arguments to JSON and back, as a job's annotations say."""

import contextlib
import dataclasses
import functools
import inspect
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

import msgspec

from jobd.core.errors import InvalidPayload, PayloadTooLarge
from jobd.core.masking import is_secret
from jobd.core.records import MAX_PAYLOAD, Payload, Result

T = TypeVar("T")
Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_REFUSALS = (TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError)


def _to_plain(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"a {type(value).__name__} can't travel as JSON; pass its id or its fields")


def _from_plain(kind: type, value: Any) -> Any:
    return kind(value) if issubclass(kind, os.PathLike) and isinstance(value, str) else value  # type: ignore[call-arg]


_encode = msgspec.json.Encoder(enc_hook=_to_plain).encode
_decoder = functools.partial(msgspec.json.Decoder, dec_hook=_from_plain)


class _Shape(NamedTuple):
    """One way to call a function: so many positional arguments, and these keywords."""

    annotations: dict[int | str, Any]
    secrets: tuple[int | str, ...]
    decode: Callable[[bytes], Any]
    decode_positional: Callable[[bytes], Any]
    typed: bool


class Signature:
    def __init__(self, job: str, function: Callable[..., Any], skip: int = 0) -> None:
        self._job = job
        self._function = function
        whole = inspect.signature(function)
        self._signature = whole.replace(parameters=list(whole.parameters.values())[skip:])
        self.parameters = self._signature.parameters
        every = self.parameters.values()
        self._positional = [each.name for each in every if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self.secret_places = tuple(place for place, name in enumerate(self._positional) if is_secret(name))
        self._defaults = {each.name: each.default for each in every if each.default is not each.empty}
        self._any_keyword = any(each.kind is each.VAR_KEYWORD for each in every)
        self._shape = functools.lru_cache(256)(self._make_shape)

    def encode(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        try:
            shape = self._shape(len(args), *kwargs)
            body = _within_limit(self._job, _encode(Payload(args, kwargs, shape.secrets)))
            back = shape.decode(body)
            if back.args != args or back.kwargs != kwargs:
                self._refuse_changed(args, kwargs, back)
        except _REFUSALS as error:
            raise self._refusal(error, len(args)) from None
        return body.decode()

    def decode(self, payload: Payload, body: bytes) -> Arguments:
        try:
            shape = self._shape(len(payload.args), *payload.kwargs)
            typed = shape.decode(body) if shape.typed else payload
        except _REFUSALS as error:
            raise self._refusal(error, len(payload.args)) from None
        return typed.args, typed.kwargs

    def positional_decoder(self, count: int) -> Callable[[bytes], Any]:
        """Reads `.args` in one pass from a body that holds so many and nothing else; raises for any other."""
        return self._shape(count).decode_positional

    def secrets(self, payload: Payload) -> tuple[int | str, ...]:
        return self._secrets(len(payload.args))

    def encode_result(self, value: Any) -> Result:
        """The job has done its work, so a value that can't be kept is the reader's error, not the job's."""
        try:
            text = _encode(value)
            if len(text) > MAX_PAYLOAD:
                raise ValueError(f"it takes {len(text):,} bytes, and the limit is {MAX_PAYLOAD:,}")
            _refuse_loss(value, text)
            self._result_decoder(text)
        except _REFUSALS as error:
            return Result(self._job, error=f"{self._job} succeeded, but its result can't be kept: {error}")
        return Result(self._job, text.decode())

    def decode_result(self, text: str) -> Any:
        try:
            return self._result_decoder(text)
        except _REFUSALS as error:
            raise InvalidPayload(f"{self._job}: its result doesn't fit its annotation: {error}") from None

    @functools.cached_property
    def _result_decoder(self) -> Callable[[bytes | str], Any]:
        returned = inspect.Parameter(
            "it", inspect.Parameter.POSITIONAL_ONLY, annotation=self._signature.return_annotation
        )
        return _decoder(self._annotation(returned)).decode

    def takes(self, name: str) -> bool:
        return name in self.parameters or (self._any_keyword and name.isidentifier())

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """With defaults, so that equal calls look alike however they are spelt."""
        named = self._defaults | dict(zip(self._positional, args, strict=False)) | kwargs
        return named | {"*": args[len(self._positional) :]} if len(args) > len(self._positional) else named

    def why_not_like(self, other: "Signature") -> str | None:
        """Why this can't take all the arguments of a call to `other`."""
        keywords = {
            p.name: p for p in other.parameters.values() if p.kind is p.KEYWORD_ONLY and p.default is p.empty
        }
        try:
            self._signature.bind(*other._positional, **keywords)
        except TypeError as error:
            return str(error)
        return None

    def parse(self, words: Sequence[str]) -> Arguments:
        """Read a command line's `value` and `name=value` words."""
        args, kwargs = [], {}
        for word in words:
            name, equals, text = word.partition("=")
            if equals and self.takes(name):
                kwargs[name] = text
            else:
                args.append(word)
        return self.read(args, kwargs, from_text)

    def read(self, args: Sequence[T], kwargs: Mapping[str, T], convert: Callable[[T, Any], Any]) -> Arguments:
        """Arguments that a person wrote. `convert` is given each one, with its parameter's annotation."""
        try:
            annotations = self._shape(len(args), *kwargs).annotations
        except _REFUSALS as error:
            raise self._refusal(error, len(args)) from None

        def value(name: str, written: T, annotation: Any) -> Any:
            try:
                return convert(written, annotation)
            except _REFUSALS as error:
                raise InvalidPayload(f"{self._job}: argument {name}: {error}") from None

        names = self._names(len(args))
        return (
            tuple(value(names[place], written, annotations[place]) for place, written in enumerate(args)),
            {name: value(name, written, annotations[name]) for name, written in kwargs.items()},
        )

    def _secrets(self, count: int) -> tuple[int, ...]:
        return tuple(place for place, name in self._names(count).items() if is_secret(name))

    def _names(self, count: int) -> dict[int, str]:
        """The parameter that each positional argument goes to."""
        rest = [each.name for each in self.parameters.values() if each.kind is each.VAR_POSITIONAL]
        return dict(enumerate((self._positional + rest * count)[:count]))

    def _make_shape(self, count: int, *keywords: str) -> _Shape:
        self._signature.bind(*range(count), **dict.fromkeys(keywords))
        names = self._names(count)
        positional = {place: self._annotation(self.parameters[name]) for place, name in names.items()}
        last = next(reversed([*self.parameters.values()]), None)  # **kwargs, if a keyword names no parameter
        named = {name: self._annotation(self.parameters.get(name, last)) for name in keywords}
        args_type = types.GenericAlias(tuple, tuple(positional.values()))
        args: Any = ("args", args_type) if count else ("args", args_type, ())
        kwargs: Any = ("kwargs", typing.cast(Any, typing.TypedDict)("Keywords", named) if named else dict, {})
        annotations: dict[int | str, Any] = dict([*positional.items(), *named.items()])
        return _Shape(
            annotations,
            self._secrets(count),
            _decoder(msgspec.defstruct("Arguments", [args, kwargs])).decode,
            _decoder(msgspec.defstruct("Positional", [args], forbid_unknown_fields=True)).decode,
            typed=any(annotation is not Any for annotation in annotations.values()),
        )

    def _annotation(self, parameter: inspect.Parameter | None) -> Any:
        if parameter is None or parameter.annotation in (parameter.empty, object):
            return Any
        holder = types.SimpleNamespace(__annotations__={"it": parameter.annotation})
        scope = getattr(inspect.unwrap(self._function), "__globals__", {})
        try:
            annotation = typing.get_type_hints(holder, scope, include_extras=True)["it"]
        except NameError:  # imported under TYPE_CHECKING; plain JSON values still pass
            return Any
        return annotation | None if parameter.default is None and annotation is not Any else annotation

    def _refuse_changed(self, args: tuple[Any, ...], kwargs: dict[str, Any], back: Payload) -> None:
        names = [*self._names(len(args)).values(), *kwargs]
        pairs = [*zip(args, back.args, strict=True), *((kwargs[name], back.kwargs[name]) for name in kwargs)]
        for name, (sent, received) in zip(names, pairs, strict=True):
            if not _same(sent, received):
                raise ValueError(
                    f"argument {name} ({type(sent).__name__}) would not come back equal from JSON. "
                    "Annotate the parameter with its exact type, or pass plain values"
                )

    def _refusal(self, error: Exception, count: int) -> InvalidPayload:
        text = str(error).replace("$.kwargs.", "")
        for place, name in self._names(count).items():
            text = text.replace(f"$.args[{place}]", name)
        return InvalidPayload(f"{self._job}({', '.join(self.parameters)}): {text}")


def from_text(text: str, annotation: Any) -> Any:
    """As the annotated type, or else as JSON. Without an annotation, JSON comes first."""
    if annotation in (bytes, bytes | None):
        return text.encode(errors="surrogateescape")
    as_text = functools.partial(msgspec.convert, text, annotation, strict=False, dec_hook=_from_plain)
    as_json = functools.partial(msgspec.json.decode, text, type=annotation, dec_hook=_from_plain)
    first, second = (as_json, as_text) if annotation is Any else (as_text, as_json)
    try:
        return first()
    except _REFUSALS:
        with contextlib.suppress(*_REFUSALS):
            return second()
        raise


def encode_untyped(job: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """For a job whose code isn't here. Its worker reads the values as the annotations say."""
    try:
        body = _within_limit(job, _encode(payload := Payload(args, kwargs)))
        _refuse_loss(payload, body)
    except _REFUSALS as error:
        raise InvalidPayload(f"{job}: {error}") from None
    return body.decode()


def canonical(arguments: dict[str, Any]) -> str:
    """The same text for the same values. A default that can't travel as JSON stands as its type."""

    def plain(value: object) -> str:
        return _to_plain(value) if isinstance(value, os.PathLike) else type(value).__name__

    values = msgspec.to_builtins(arguments, enc_hook=plain, str_keys=True, order="sorted")
    return msgspec.json.encode(values, order="sorted").decode()


def _refuse_loss(value: object, text: bytes) -> None:
    """For where a value may come back as another type, so that comparing would refuse too much."""
    plain = msgspec.to_builtins(value, enc_hook=_to_plain, str_keys=True)
    if len(_encode(plain)) < len(text):
        raise ValueError("two keys of a dictionary are the same as text")
    if b"null" in text:  # which is also what NaN and infinity turn into
        import json

        json.dumps(plain, allow_nan=False)


def _within_limit(job: str, body: bytes) -> bytes:
    if len(body) > MAX_PAYLOAD:
        raise PayloadTooLarge(
            f"{job}: the arguments take {len(body):,} bytes, and the limit is {MAX_PAYLOAD:,}. "
            "Store the data elsewhere and pass its key"
        )
    return body


def _same(sent: Any, received: Any) -> bool:
    """Equality, but for the hour that a clock change repeats, where `==` holds between no two zones."""
    if sent == received:
        return True
    if type(sent) is not type(received):
        return False
    if isinstance(sent, datetime):
        return bool(sent.astimezone(UTC) == received.astimezone(UTC))
    if isinstance(sent, list | tuple):
        return len(sent) == len(received) and all(map(_same, sent, received))
    if isinstance(sent, dict):
        return sent.keys() == received.keys() and all(_same(sent[key], received[key]) for key in sent)
    if dataclasses.is_dataclass(sent):
        return all(_same(getattr(sent, f.name), getattr(received, f.name)) for f in dataclasses.fields(sent))
    return False
