"""The proxy's speed on loopback, against a model server that answers at once. Prints a Markdown table.

    python -m benchmarks.proxy [--postgres URL]

The time added is the median through the proxy less the median straight to the model server, in a session of 10,000
messages, with a 4,000-token budget and recall on: once with every commit synced, and once with a sync each second.
The streams are all open at the same moment.
With `--postgres`, they run again on four workers, in a new schema. The exit status is 1 if a bar is missed.
"""

import argparse
import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice

import aiohttp
import psutil
from aiohttp import web

from benchmarks.stores import _loaded, _new_schema
from benchmarks.talk import talk
from tests.support.server import command
from threadkeep import Memory

_MESSAGES, _TURNS, _STREAMS, _PIECES = 10_000, 300, 200, 50
_MILLISECONDS, _MEGABYTES = 15, 500
_PATH = "/v1/chat/completions"

Result = tuple[str, str, str, bool]  # The measure, its value, the bar, and whether it is met.


@asynccontextmanager
async def _model() -> AsyncIterator[str]:
    """Replies with the request's `reply`. A stream waits after its first piece until every stream has begun."""
    all_open = asyncio.Barrier(_STREAMS)

    async def complete(request: web.Request) -> web.StreamResponse:
        body = await request.json()
        if not body.get("stream"):
            message = {"role": "assistant", "content": body["reply"]}
            return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for n in range(_PIECES):
            choice = {"delta": {"content": body["reply"]}, "finish_reason": "stop" if n == _PIECES - 1 else None}
            await response.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
            await (asyncio.sleep(0.02) if n else asyncio.wait_for(all_open.wait(), 120))
        await response.write(b"data: [DONE]\n\n")
        return response

    app = web.Application()
    app.router.add_post(_PATH, complete)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=_STREAMS).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def _naming(user: str) -> dict[str, str]:
    return {"X-Threadkeep-User": user, "X-Threadkeep-Session": "long", "X-Threadkeep-History": "new"}


async def _added(client: aiohttp.ClientSession, model: str, store: str, save: str) -> Result:
    with Memory(store) as memory:
        _loaded(memory, _MESSAGES)
    with command("--store", store, "--upstream", model, "--budget", 4000, "--save", save) as (proxy, process):
        times: dict[str, list[float]] = {model: [], proxy: []}
        source, clock = talk(2), psutil.Process(process.pid).cpu_times
        before = sum(clock()[:2])
        for _ in range(_TURNS):
            question, reply = islice(source, 2)
            for url, taken in times.items():
                body, start = {"messages": [question], "reply": reply["content"]}, time.perf_counter()
                async with client.post(
                    url + _PATH, json=body, headers=_naming("me"), raise_for_status=True
                ) as response:
                    await response.read()
                taken.append(1000 * (time.perf_counter() - start))
        busy = 1000 * (sum(clock()[:2]) - before) / _TURNS  # Unlike the time added, it hardly grows with the load.
    added = statistics.median(times[proxy]) - statistics.median(times[model])
    value = f"{added:.1f} ms ({busy:.1f} ms of processor time a turn)"
    return f"Time added at {_MESSAGES:,} messages, --save {save}", value, f"{_MILLISECONDS} ms", added <= _MILLISECONDS


async def _streams(client: aiohttp.ClientSession, model: str, store: str, workers: int) -> list[Result]:
    async def stream(user: str) -> bool:
        body = {"messages": [{"role": "user", "content": f"我是 {user}"}], "reply": user, "stream": True}
        async with client.post(proxy + _PATH, json=body, headers=_naming(user)) as response:
            text = await response.text()
        return text.count(user) == _PIECES and text.endswith("data: [DONE]\n\n")

    users, peak = [f"user-{n}" for n in range(_STREAMS)], 0.0
    with command("--store", store, "--upstream", model, "--workers", workers) as (proxy, process):
        streams = asyncio.gather(*map(stream, users), return_exceptions=True)
        while not streams.done():
            peak = max(peak, psutil.Process(process.pid).memory_info().rss / 1e6)
            await asyncio.sleep(0.02)
    with Memory(store) as memory:
        stored = [[message["content"] for message in memory.session("long", user).messages()] for user in users]
    outcomes = zip(users, streams.result(), stored, strict=True)
    whole = sum(seen is True and said == [f"我是 {user}", user * _PIECES] for user, seen, said in outcomes)
    where = "SQLite" if workers == 1 else f"{workers} workers on PostgreSQL"
    results = [(f"Streams received and stored whole, {where}", str(whole), str(_STREAMS), whole == _STREAMS)]
    if workers == 1:
        results.append(("Peak memory meanwhile", f"{peak:.0f} MB", f"{_MEGABYTES} MB", peak < _MEGABYTES))
    return results


async def _measured(folder: str, postgres: str | None) -> list[Result]:
    async with _model() as model, aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        results = [await _added(client, model, f"{folder}/{save}.db", save) for save in ("always", "1")]
        results += await _streams(client, model, f"{folder}/many.db", 1)
        if postgres:
            with _new_schema(postgres) as store:
                results += await _streams(client, model, store, 4)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgres", metavar="URL", help="a database in which a schema may be created")
    postgres = parser.parse_args().postgres
    with tempfile.TemporaryDirectory() as folder:
        results = asyncio.run(_measured(folder, postgres))
    print("| Measure | Result | Bar |\n|---|--:|---|")
    for measure, value, bar, met in results:
        print(f"| {measure} | {value} | {bar}: {'met' if met else 'missed'} |")
    print(f"\nLoad average {psutil.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")
    return int(not all(met for *_, met in results))


if __name__ == "__main__":
    sys.exit(main())
