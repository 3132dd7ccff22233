"""The channel of `Client`. Its calls and streams block the thread that makes or reads them."""

import functools
import math
import os
import sys
import threading
import time
from typing import Any

import grpc

from runwatch._transport.cancellable import interrupted_by
from runwatch._transport.forks import ActiveCall, CallInterrupted
from runwatch._transport.method import Response, asks_to_wait
from runwatch._transport.runtime import Call, Stream
from runwatch._transport.target import Target
from runwatch._transport.watchdog import Watchdog

_WIND_UP_SECONDS = 0.5


class _Stream:
    """A streaming call that is read in the caller's thread, while a watchdog keeps the time."""

    def __init__(
        self,
        responses: Any,
        active: ActiveCall,
        watchdog: Watchdog,
        own_channel: grpc.Channel | None,
    ) -> None:
        self._responses, self._active, self._watchdog = responses, active, watchdog
        self._own_channel, self._process = own_channel, os.getpid()
        self._timed_out, self._wound_up = False, threading.Event()
        if own_channel or not responses.add_callback(self._wound_up.set):
            self._wound_up.set()
        active.allow_interrupt(self._cancel)

    async def read(self, timeout: float) -> Any:
        self._watchdog.set(self._time_out, time.monotonic() + timeout)
        try:
            with interrupted_by(self._cancel):
                return next(self._responses, None)
        except (grpc.RpcError, ValueError):
            # gRPC raises ValueError for a call that begins on a closed channel.
            if self._timed_out:
                raise TimeoutError from None
            if self._active.interrupted:
                raise CallInterrupted from None
            raise
        finally:
            self._watchdog.set(self._time_out, math.inf)

    def close(self) -> None:
        if self._process == os.getpid():
            self._watchdog.remove(self._time_out)
            self._cancel()
            # Under OpenTelemetry the responses are a generator, and closing it ends the span.
            getattr(self._responses, "close", lambda: None)()

    def _time_out(self) -> None:
        self._timed_out = True
        self._cancel()

    def _cancel(self) -> None:
        getattr(self._responses, "cancel", lambda: None)()
        if self._own_channel:
            self._own_channel.close()
        if self._active.interrupted:
            # A fork must not go ahead while gRPC's own thread still has the call.
            self._wound_up.wait(_WIND_UP_SECONDS)
        self._active.end()


@functools.cache
def _adapt_grpc_to_gevent() -> None:
    """Makes gRPC's waits yield to other greenlets, where they would freeze the whole process."""
    from grpc.experimental import gevent

    gevent.init_gevent()


class BlockingChannel:
    def __init__(self, target: Target, address: str, number: int) -> None:
        if (monkey := sys.modules.get("gevent.monkey")) and monkey.is_module_patched("threading"):
            _adapt_grpc_to_gevent()
        self._open = functools.partial(target.open, grpc, address, number)
        self._channel = channel = self._open()
        self._bind = functools.cache(lambda method: method.bind(channel))
        self._watchdog = Watchdog()

    async def call(self, call: Call[Response], timeout: float) -> Response:
        send: grpc.UnaryUnaryMultiCallable[object, Response] = self._bind(call.method)
        if not asks_to_wait(call.request):
            return send(call.request, timeout=timeout, metadata=call.metadata)
        answer = send.future(call.request, timeout=timeout, metadata=call.metadata)
        call.active.allow_interrupt(answer.cancel)
        try:
            with interrupted_by(answer.cancel):
                return answer.result()
        except grpc.FutureCancelledError:
            raise CallInterrupted from None
        finally:
            answer.cancel()

    def stream(self, call: Call[Response]) -> Stream[Response]:
        own_channel, send = None, self._bind(call.method)
        if type(self._channel).__module__ != "grpc._channel":
            # A wrapper such as OpenTelemetry's may hide the call's `cancel`, and then closing its
            # channel is the one way to end it. That shares the connection, but costs a thread.
            own_channel = self._open()
            send = call.method.bind(own_channel)
        responses = send(call.request, metadata=call.metadata)
        return _Stream(responses, call.active, self._watchdog, own_channel)

    async def close(self) -> None:
        self._channel.close()
