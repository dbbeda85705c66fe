"""Memory pools. They keep the accounts and the limits, but never reuse memory, so that misuse is caught."""

import functools

from ptxlab._device.devices import DEVICES, CudaDevice
from ptxlab._device.memory import POOL_GRAIN, SPACE, Account, MemoryBlock, MemoryKind
from ptxlab._device.status import Status, require
from ptxlab._isa.symbols import round_up

ON_DEVICE, ON_HOST, ON_NUMA_NODE, ON_NEAREST_NODE = 1, 2, 3, 4
PINNED, MANAGED = 1, 2
READ_WRITE = 3
THRESHOLD = 4
Location = tuple[int, int]
"""A kind and a number."""


def location_in(word: int) -> Location:
    """From a CUmemLocation."""
    kind, number = word & 0xFFFF_FFFF, word >> 32
    return kind, number if kind in (ON_DEVICE, ON_NUMA_NODE) else 0


class Pool(Account):
    invalid = Status.INVALID_VALUE

    def __init__(self, location: Location, type: int, most_bytes: int = 0) -> None:
        self.device = CudaDevice.find(location[1]) if location[0] == ON_DEVICE else DEVICES[0]
        require(type in (PINNED, MANAGED) and (location[0] or type == MANAGED) and 0 <= location[0] <= ON_NUMA_NODE)
        super().__init__()
        self.location, self.type, self.most_bytes = location, type, most_bytes
        self.kind = (
            MemoryKind.MANAGED
            if type == MANAGED
            else MemoryKind.DEVICE
            if location[0] == ON_DEVICE
            else MemoryKind.PINNED
        )
        self.access = {location: READ_WRITE}
        self.policies = {1: 1, 2: 1, 3: 1, THRESHOLD: 0}

    @property
    def owners(self) -> int:
        if self.kind is not MemoryKind.DEVICE:
            return 0
        opened = [number for (kind, number), flags in self.access.items() if kind == ON_DEVICE and flags]
        return sum(DEVICES[number].granted_bit for number in opened)

    def account(self, change: int) -> None:
        super().account(change)
        if change < 0:
            _UNTRIMMED.add(self)

    def set_policy(self, number: int, value: int) -> None:
        self.policies[number] = value
        _UNTRIMMED.add(self)

    def block(self, size: int, is_planned: bool) -> MemoryBlock:
        require(not self.most_bytes or self.used + size <= round_up(self.most_bytes, POOL_GRAIN), Status.OUT_OF_MEMORY)
        block = MemoryBlock(self.kind, size, self.device)
        block.pool, block.owners, block.is_planned = self, self.owners, is_planned
        SPACE.place(block)
        if not is_planned:
            SPACE.commit(block)
        return block

    def set_access(self, location: Location, flags: int) -> None:
        require(flags in (0, 1, READ_WRITE))
        require(location != self.location or flags == READ_WRITE, Status.INVALID_DEVICE)
        if location[0] == ON_DEVICE:
            CudaDevice.find(location[1])
        self.access[location] = flags
        for block in [block for block in SPACE.live if block.pool is self]:
            block.owners = self.owners
            SPACE.update(block)


_UNTRIMMED: set[Pool] = set()


def release_surplus() -> None:
    """As a GPU's pools do when the host synchronises."""
    while _UNTRIMMED:
        pool = _UNTRIMMED.pop()
        pool.trim(pool.policies[THRESHOLD])


@functools.cache
def default_pool(location: Location, type: int) -> Pool:
    return Pool(location, type)


@functools.cache
def graph_pool(device: CudaDevice) -> Pool:
    pool = Pool((ON_DEVICE, device.ordinal), PINNED)
    pool.policies[THRESHOLD] = device.memory_bytes
    return pool


CHOSEN: dict[tuple[Location, int], Pool] = {}


def current_pool(location: Location, type: int) -> Pool:
    return CHOSEN.get((location, type)) or default_pool(location, type)
