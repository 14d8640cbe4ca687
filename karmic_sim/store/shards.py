"""The contents of a shard: one record for each cell and seed, in no particular order."""

from __future__ import annotations

import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from karmic_sim.results.records import WIDTH, Records, Status, is_outdated

ROUNDING = 1e-9
"""The difference that is ignored, as a share of the largest of a result's numbers."""
_COLUMNS = ("cell", "seed", "run", "message", "status", "values")
_TABLES = {"cell": "keys", "run": "runs", "message": "messages"}
_OUTDATED, _ERROR, _SOUND = range(3)
"""The ranks of records. Of two for one result the higher counts, and of equals the later."""


class StoredResult(NamedTuple):
    key: str
    seed: int
    run: str
    values: np.ndarray


@dataclass(frozen=True)
class Shard:
    """The columns `cell`, `run` and `message` hold positions in the three lists."""

    keys: list[str]
    runs: list[str]
    """The provenance of each run, as JSON."""
    messages: list[str]
    cell: np.ndarray
    seed: np.ndarray
    run: np.ndarray
    message: np.ndarray
    status: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, keys: Sequence[str], seeds: np.ndarray, records: Records, run: str) -> Shard:
        return cls(
            keys=list(keys),
            runs=[run],
            messages=list(records.messages),
            cell=np.arange(len(keys), dtype=np.int32).repeat(len(seeds)),
            seed=np.tile(seeds.astype(np.int32), len(keys)),
            run=np.zeros(records.status.size, dtype=np.int32),
            message=records.message.ravel(),
            status=records.status.ravel(),
            values=records.values.reshape(-1, WIDTH),
        )

    @classmethod
    def merge(cls, shards: Iterable[Shard]) -> Shard:
        tables: dict[str, dict[str, int]] = {table: {} for table in _TABLES.values()}
        pieces: dict[str, list[np.ndarray]] = {name: [] for name in _COLUMNS}
        for shard in shards:
            for name in _COLUMNS:
                column = getattr(shard, name)
                if name in _TABLES:
                    table = tables[_TABLES[name]]
                    codes = [table.setdefault(x, len(table)) for x in getattr(shard, _TABLES[name])]
                    column = np.array(codes, dtype=np.int32)[column]
                pieces[name].append(column)
        return cls(
            keys=list(tables["keys"]),
            runs=list(tables["runs"]),
            messages=list(tables["messages"]),
            **{name: np.concatenate(pieces.pop(name)) for name in _COLUMNS},
        )

    @property
    def ranks(self) -> np.ndarray:
        return _ranks(self.status, self.message, self.messages)

    def counted(self) -> Shard:
        """One record for each cell and seed: the last of the highest rank."""
        order = np.argsort(self.ranks, kind="stable")[::-1]
        place = self.cell.astype(np.int64) << 32 | self.seed
        kept = order[np.unique(place[order], return_index=True)[1]]
        return replace(self, **{name: getattr(self, name)[kept] for name in _COLUMNS})

    def firsts(self, seeds: int, count: int) -> Iterator[StoredResult]:
        """Up to `count` results of each cell and run, values first. Errors are left out."""
        order = np.lexsort((self.seed, np.isnan(self.values[:, 0])))
        order = order[((self.ranks == _SOUND) & (self.seed < seeds))[order]]
        group = self.cell.astype(np.int64) << 32 | self.run
        order = order[np.argsort(group[order], kind="stable")]
        turn = np.arange(len(order)) - np.searchsorted(group[order], group[order])
        for at in order[turn < count]:
            key, run = self.keys[self.cell[at]], self.runs[self.run[at]]
            yield StoredResult(key, int(self.seed[at]), run, self.values[at].copy())

    def to_bytes(self) -> memoryview:
        tables = {"keys": self.keys, "messages": self.messages}
        text = json.dumps(tables | {"runs": [json.loads(run) for run in self.runs]})
        buffer = io.BytesIO()
        np.savez(
            buffer,
            tables=np.frombuffer(text.encode(), dtype=np.uint8),
            **{name: getattr(self, name) for name in _COLUMNS},
        )
        return buffer.getbuffer()

    @classmethod
    def from_bytes(cls, content: bytes) -> Shard:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            tables = json.loads(arrays["tables"].tobytes())
            return cls(
                keys=tables["keys"],
                runs=[json.dumps(run) for run in tables["runs"]],
                messages=tables["messages"],
                **{name: arrays[name] for name in _COLUMNS},
            )

    def copy_into(self, records: Records, rows: Mapping[str, int]) -> tuple[list[str], int]:
        """Fill in the records that `records` has a place for. None replaces one of higher rank.

        Returns their runs, and the number of results that they replaced with other values.
        """
        row = np.array([rows.get(key, -1) for key in self.keys], dtype=np.intp)[self.cell]
        wanted = (row >= 0) & (self.seed < records.status.shape[1])
        at = np.flatnonzero(wanted)
        at = at[records.status[row[at], self.seed[at]] != Status.NOT_RUN]
        filled = row[at], self.seed[at]
        before = _ranks(records.status[filled], records.message[filled], records.messages)
        wanted[at] = _ranks(self.status[at], self.message[at], self.messages) >= before
        twice = at[wanted[at] & (before == _SOUND)]
        disputed = ~agree(records.values[row[twice], self.seed[twice]], self.values[twice])

        chosen = slice(None) if wanted.all() else wanted
        place = row[chosen], self.seed[chosen]
        codes = np.array([records.code(text) for text in self.messages], dtype=np.int32)
        records.values[place] = self.values[chosen]
        records.status[place] = self.status[chosen]
        records.message[place] = codes[self.message[chosen]]
        runs = [self.runs[run] for run in np.flatnonzero(np.bincount(self.run[chosen]))]
        return runs, int(disputed.sum())


def _ranks(status: np.ndarray, message: np.ndarray, texts: Iterable[str]) -> np.ndarray:
    cases = [is_outdated(status, message, texts), status >= Status.EXCEPTION]
    return np.select(cases, [_OUTDATED, _ERROR], _SOUND)


def agree(
    one: np.ndarray, other: np.ndarray, share: float = ROUNDING, floor: float = 0
) -> np.ndarray:
    """Whether results, with their numbers on the last axis, are the same but for rounding."""
    size = np.abs(one).max(axis=-1, keepdims=True, where=np.isfinite(one), initial=0)
    return np.isclose(one, other, rtol=0, atol=share * size + floor, equal_nan=True).all(axis=-1)
