"""Zones in generators and in tasks that take turns. With an argument, the tasks are not decorated."""

import asyncio
import contextlib
import ctypes
import sys
import weakref
from collections.abc import AsyncIterator, Generator
from typing import Any

import warpglass


def launch(name: bytes) -> None:
    cupti = ctypes.CDLL("libcupti.so.13")
    cupti.stand_in_launch(name, ctypes.c_uint64(1000))


@warpglass.zone("loader")
def batches() -> Generator[Any, Any, str]:
    with warpglass.zone("copy"):
        launch(b"first")
        print((yield set()))
        launch(b"second")
    try:
        yield
    except KeyError:
        launch(b"caught")
    return "returned"


@warpglass.zone("stream")
async def tokens() -> AsyncIterator[int]:
    try:
        for token in range(5):
            await asyncio.sleep(0)
            launch(b"token")
            yield token
    finally:
        launch(b"closed")


async def request(name: bytes) -> None:
    with warpglass.zone(name.decode()):
        for _ in range(2):
            launch(name)
            await asyncio.sleep(0)


async def serve() -> None:
    served = request if sys.argv[1:] else warpglass.zone("request")(request)
    await asyncio.gather(served(b"a"), served(b"b"))
    async with contextlib.aclosing(tokens()) as stream:
        async for token in stream:
            launch(b"between")
            if token == 1:
                break
    waiting = asyncio.create_task(warpglass.zone("wait")(asyncio.sleep)(100))
    await asyncio.sleep(0)
    waiting.cancel()
    print(type(*await asyncio.gather(waiting, return_exceptions=True)).__name__)


ctypes.CDLL("libcuda.so.1").cuInit(0)
loader = batches()
print(weakref.ref(next(loader))())
launch(b"between")
loader.send("sent")
try:
    loader.throw(KeyError())
except StopIteration as stop:
    print(stop.value)
asyncio.run(serve())
