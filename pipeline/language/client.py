"""One chat completion, within a deadline and a size."""

import time
from collections.abc import Callable
from typing import Any

import openai
from pydantic import BaseModel, Field, ValidationError

from pipeline.language.endpoints import Endpoint
from pipeline.language.text import Fault, ModelError

_MAX_TOKENS = 200
_MAX_REPLY_BYTES = 2**16
_FAILURES_TO_OPEN = 2
_REST_SECONDS = 60


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class Client:
    """After two failures in a row the endpoint rests for a minute, so that it slows no case."""

    def __init__(self, endpoint: Endpoint, clock: Callable[[], float] = time.monotonic) -> None:
        self.endpoint, self.clock = endpoint, clock
        self._failures, self._rest_until, self._takes_schemas = 0, 0.0, True
        shared: dict[str, Any] = {
            "api_key": endpoint.key(),
            "max_retries": 0,
            # Neither a proxy nor a redirect may carry off what was meant for this machine.
            "http_client": openai.DefaultHttpxClient(
                trust_env=not endpoint.is_local, follow_redirects=False
            ),
        }
        self._api = (
            openai.AzureOpenAI(
                azure_endpoint=endpoint.base_url, api_version=endpoint.azure_api_version, **shared
            )
            if endpoint.azure_api_version
            else openai.OpenAI(base_url=endpoint.base_url, **shared)
        )

    def deadline(self) -> float:
        return self.clock() + self.endpoint.budget_seconds

    def complete(
        self, messages: list[Any], deadline: float, schema: dict[str, Any] | None = None
    ) -> str:
        """Raises ModelError. A server's own error text is never passed on: it may echo the key."""
        if self.clock() < self._rest_until:
            raise ModelError(Fault.RESTING)
        try:
            body = self._fetch(messages, deadline, schema if self._takes_schemas else None)
        except ModelError as error:
            if error.fault is Fault.BAD_REQUEST and schema and self._takes_schemas:
                self._takes_schemas = False
                return self.complete(messages, deadline)
            self._failures += 1
            if self._failures >= _FAILURES_TO_OPEN:
                self._rest_until = self.clock() + _REST_SECONDS
            raise
        self._failures = 0
        return _text(body)

    def _fetch(self, messages: list[Any], deadline: float, schema: dict[str, Any] | None) -> bytes:
        form: Any = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "strict": True, "schema": schema},
        }
        body = b""
        try:
            with self._api.chat.completions.with_streaming_response.create(
                model=self.endpoint.model,
                messages=messages,
                temperature=0,
                max_tokens=_MAX_TOKENS,
                response_format=form if schema else openai.omit,
                timeout=max(deadline - self.clock(), 0.001),
            ) as response:
                for piece in response.iter_bytes():
                    if len(body := body + piece) > _MAX_REPLY_BYTES or self.clock() > deadline:
                        break
        except openai.APIStatusError as error:
            raise ModelError(_by_status(error.status_code)) from error
        except Exception as error:  # the HTTP library's own, once the body has begun
            raise ModelError(
                Fault.TIMEOUT if self.clock() >= deadline else Fault.UNREACHABLE
            ) from error
        if self.clock() > deadline:
            raise ModelError(Fault.TIMEOUT)
        return body


def _by_status(status: int) -> Fault:
    known = {
        400: Fault.BAD_REQUEST,
        422: Fault.BAD_REQUEST,
        401: Fault.UNAUTHORISED,
        403: Fault.UNAUTHORISED,
    }
    return (known | {404: Fault.NOT_FOUND, 429: Fault.RATE_LIMIT}).get(status, Fault.SERVER_ERROR)


def _text(body: bytes) -> str:
    try:
        choice = _Completion.model_validate_json(body).choices[0]
    except ValidationError as error:
        raise ModelError(Fault.MALFORMED) from error
    if choice.message.refusal or choice.finish_reason == "content_filter":
        raise ModelError(Fault.REFUSAL)
    if not (text := (choice.message.content or "").strip()):
        raise ModelError(Fault.EMPTY)
    return text
