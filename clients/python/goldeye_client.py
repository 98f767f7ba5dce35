"""Tracks, images and events from a goldeye daemon, as NumPy arrays.

for segment in Client().segments():
    print(segment.number, segment.xy[-1], segment.image.shape)
"""

import json
import struct
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import connect

Json = dict[str, Any]

# A binary message starts with its kind, flags, width, height, segment, t_us, step and span_us.
_HEADER = struct.Struct("<BB2xHHQQII")
_PIXEL = np.dtype([("x", "<u2"), ("y", "<u2"), ("counts", "u1", 2)])
_TIMEOUT_S = 120


class GoldeyeError(Exception):
    """The daemon refused a call, could not be reached, or dropped results for this client."""


@dataclass(frozen=True)
class Segment:
    """One trigger segment: the track, and the last image that showed a target, or else black."""

    number: int
    t_us: NDArray[np.int64]  # (steps,) the end of each bin, on the sensor's clock
    xy: NDArray[np.float32]  # (steps, 2) from 0 to 1 across the model's region
    present: NDArray[np.bool_]  # (steps,)
    image: NDArray[np.float32]  # (height, width) in 0..1
    info: Json  # the `segment` message: damaged, simulated, unvalidated, model, score, ...
    xy_mm: NDArray[np.float32] | None = None  # (steps, 2) from the display's centre, if calibrated
    drift: float | None = None  # how unlike the model's training data it is; 1 is the alarm level
    drifted: bool = False  # the medium or camera has changed, so the image may be wrong
    expected_iou: float | None = None  # of the image with its target, from this segment alone
    doubtful: bool = False  # the light does not bear the image out
    unix_time_s: NDArray[np.float64] | None = (
        None  # (steps,) t_us by the computer's clock, from a live source
    )
    unix_time_error_s: NDArray[np.float64] | None = None  # (steps,) by how much that may be out


@dataclass(frozen=True)
class EventFrame:
    """The events of the whole sensor over `span_us`, up to `t_us`."""

    t_us: int
    span_us: int
    counts: NDArray[np.uint8]  # (height, width, 2): OFF, then ON, stopping at 255


class Client:
    """A daemon at `url`. One that listens beyond loopback needs its `token`."""

    def __init__(self, url: str = "http://127.0.0.1:8640", token: str | None = None) -> None:
        if not url.startswith(("http://", "https://")):
            raise ValueError(f"{url!r} is no HTTP address; give one like http://127.0.0.1:8640")
        self._url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def status(self) -> Json:
        return self.call("GET", "/api/status")

    def reset(self) -> Json:
        return self.call("POST", "/api/reset")

    def swap(self, weights: str | PathLike[str]) -> Json:
        """Returns once the model in this file is running."""
        return self.call("PUT", "/api/weights", Path(weights).read_bytes())

    def rollback(self) -> Json:
        return self.call("POST", "/api/weights/rollback")

    def call(self, method: str, path: str, body: Json | bytes | None = None) -> Json:
        """Any call that answers in JSON, such as `call("PUT", "/api/recording", {"on": True})`."""
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        request = urllib.request.Request(self._url + path, data, self._headers, method=method)
        # The daemon is on the lab's own network, and its token is not for the site's web proxy.
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(request, timeout=_TIMEOUT_S) as response:
                answer: Json = json.load(response)
                return answer
        except urllib.error.HTTPError as error:
            raise _refusal(error.code, error.read()) from None
        except OSError as error:
            raise self._unreachable(error) from error

    def steps(self) -> Iterator[Json]:
        """Each `step` message as soon as it is made, for closing a loop around the track."""
        for message in self._messages("steps", 0):
            if isinstance(message, dict) and message["type"] == "step":
                yield message

    def segments(self, backlog: int | None = None) -> Iterator[Segment]:
        """Each whole segment in which steps ran, after the last `backlog` ones from before this call."""
        steps: list[Json] = []
        image = None
        for message in self._messages("steps,segments,images", backlog):
            if isinstance(message, bytes):
                _, _, width, height, *_ = _HEADER.unpack_from(message)
                image = np.frombuffer(message, "<f4", offset=_HEADER.size).reshape(height, width).copy()
            elif message["type"] == "step":
                steps.append(message)
            elif message["type"] == "segment":
                # The segment that was under way when this client came lacks its first steps.
                if image is not None and len(steps) == message["steps"]:
                    yield Segment(
                        number=message["segment"],
                        t_us=np.array([step["t_us"] for step in steps], np.int64),
                        xy=_pairs(steps, "x", "y"),
                        present=np.array([step["present"] for step in steps], np.bool_),
                        image=image,
                        info=message,
                        xy_mm=_pairs(steps, "x_mm", "y_mm") if "x_mm" in steps[0] else None,
                        drift=message.get("drift"),
                        drifted=message.get("drifted", False),
                        expected_iou=message.get("expected_iou"),
                        doubtful=message.get("doubtful", False),
                        unix_time_s=_seconds(steps, "unix_time_s"),
                        unix_time_error_s=_seconds(steps, "unix_time_error_s"),
                    )
                steps, image = [], None

    def events(self) -> Iterator[EventFrame]:
        """About 25 frames a second, for looking at. A slow reader misses some; record to keep them all."""
        for message in self._messages("events", 0):
            if isinstance(message, bytes):
                _, _, width, height, _, t_us, _, span_us = _HEADER.unpack_from(message)
                pixels = np.frombuffer(message, _PIXEL, offset=_HEADER.size)
                counts = np.zeros((height, width, 2), np.uint8)
                counts[pixels["y"], pixels["x"]] = pixels["counts"]
                yield EventFrame(t_us, span_us, counts)

    def _messages(self, topics: str, backlog: int | None) -> Iterator[Json | bytes]:
        """Until the source ends. Anything else that stops or thins the stream is an error."""
        url = f"ws{self._url.removeprefix('http')}/ws?topics={topics}"
        url += "" if backlog is None else f"&backlog={backlog}"
        try:
            with connect(
                url, additional_headers=self._headers, max_size=None, proxy=None, ping_interval=None
            ) as socket:
                while True:
                    data = socket.recv()
                    message = data if isinstance(data, bytes) else json.loads(data)
                    if isinstance(message, dict) and message["type"] == "end":
                        return
                    if isinstance(message, dict) and message["type"] == "lagged":
                        missed = message["missed_steps"]
                        raise GoldeyeError(f"{missed} steps were dropped; do less work between two reads")
                    yield message
        except InvalidStatus as error:
            raise _refusal(error.response.status_code, bytes(error.response.body)) from None
        except (OSError, WebSocketException) as error:
            raise self._unreachable(error) from error

    def _unreachable(self, error: Exception) -> GoldeyeError:
        return GoldeyeError(f"no connection to {self._url} ({error}); check that `goldeye serve` is running")


def _seconds(steps: list[Json], key: str) -> NDArray[np.float64] | None:
    return np.array([step.get(key, np.nan) for step in steps]) if key in steps[-1] else None


def _pairs(steps: list[Json], x: str, y: str) -> NDArray[np.float32]:
    return np.array([(step[x], step[y]) for step in steps], np.float32)


def _refusal(status: int, body: bytes) -> GoldeyeError:
    try:
        return GoldeyeError(json.loads(body)["error"])
    except (ValueError, KeyError, TypeError):
        return GoldeyeError(f"the answer was HTTP {status}; check that the address is a goldeye daemon's")
