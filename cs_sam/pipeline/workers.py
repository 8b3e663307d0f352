"""Sharing the work among the processes that torchrun starts. Alone, a process is a team of one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def from_environment(cls) -> "Team":
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        return cls(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def gather(self, items: list[T]) -> list[T]:
        """Wait for the whole team, and return everyone's items."""
        if self.size == 1:
            return items
        import torch.distributed as distributed

        distributed.init_process_group("gloo", timeout=timedelta(days=7))
        try:
            parts: list[Any] = [None] * self.size
            distributed.all_gather_object(parts, items)
        finally:
            distributed.destroy_process_group()
        return [item for part in parts for item in part]
