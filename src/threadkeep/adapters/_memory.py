"""The `memory` argument of every adapter."""

from threadkeep._async import AsyncMemory
from threadkeep._checks import shown
from threadkeep._memory import Memory
from threadkeep.errors import InputError


def blocking(memory: Memory | AsyncMemory) -> Memory:
    found = memory.sync if isinstance(memory, AsyncMemory) else memory
    if not isinstance(found, Memory):
        raise InputError(f'memory is {shown(memory)}. Pass a Memory or an AsyncMemory, such as Memory("memory.db").')
    return found
