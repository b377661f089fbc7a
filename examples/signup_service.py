"""A sign-up service on three workers, which share one gate and one rate limit.

    pip install fastapi uvicorn
    uvicorn signup_service:app --app-dir examples --workers 3
    curl -H 'X-Api-Key: demo' -X POST localhost:8000/names/cat
    curl -H 'X-Api-Key: demo' localhost:8000/names/cat

No taken name is called free, and no API key passes its limit, even if workers are killed. The
database and the shared files are made in the current folder.
"""

import math
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException

import maybeset as ms


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect("users.db", timeout=30)) as db, db:
        yield db


def find_user(name: str) -> int | None:
    with transaction() as db:
        row = db.execute("SELECT rowid FROM users WHERE name = ?", [name]).fetchone()
    return row[0] if row else None


def all_names() -> Iterator[tuple[str]]:
    with transaction() as db:
        yield from db.execute("SELECT name FROM users")


with transaction() as db:
    db.execute("CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY)")

# On a large table a refill takes long, so it must not hold up a request or a worker's start.
names = ms.Gate.open("names.mset", find_user, keys=all_names, refill="background")
limiter = ms.RateLimiter.open("calls.mset", limit=100, window=60)
app = FastAPI()


def within_limit(x_api_key: Annotated[str, Header()]) -> None:
    # A real service authenticates the key first, or callers could make up new ones.
    if not limiter.allow(x_api_key):
        seconds = math.ceil(limiter.retry_after(x_api_key))
        raise HTTPException(429, "too many calls", {"Retry-After": str(seconds)})


@app.get("/names/{name}", dependencies=[Depends(within_limit)])
def check_name(name: str) -> dict[str, bool]:
    return {"free": names.get(name) is None}


@app.post("/names/{name}", status_code=201, dependencies=[Depends(within_limit)])
def take_name(name: str) -> None:
    try:
        with names.adding(name), transaction() as db:
            db.execute("INSERT INTO users VALUES (?)", [name])
    except sqlite3.IntegrityError:
        raise HTTPException(409, "that name is taken") from None


@app.get("/stats")
def stats() -> dict[str, int]:
    """Of the worker that answers."""
    return {"worker": os.getpid(), **vars(names.stats)}
