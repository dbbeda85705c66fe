"""Contexts. What the runtime calls a device is that device's primary context."""

from ptxlab._device import contexts, pools, streams
from ptxlab._device.contexts import CudaContext, primary
from ptxlab._device.devices import CudaDevice
from ptxlab._device.memory import SPACE
from ptxlab._device.status import Failure, Status, require, unsupported
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver import threads
from ptxlab._driver.abi import I32, U32, Int, Word, export, put, words
from ptxlab._driver.threads import current
from ptxlab._engine.memory import LARGEST_HEAP_BYTES
from ptxlab._isa.symbols import round_up

_ALL_FLAGS, _SCHEDULING, _MAP_HOST = 0xFF, 0x7, 0x8
_API_VERSION = 3020
_HIGHEST_LIMITS = {contexts.STACK_LIMIT: 512 << 10, contexts.SYNC_DEPTH_LIMIT: 24, contexts.FETCH_LIMIT: 128}
_STACK_GRAIN = 16


def _checked(flags: int) -> int:
    require(flags <= _ALL_FLAGS and flags & _SCHEDULING in (0, 1, 2, 4))
    return flags


def _reset(context: CudaContext) -> None:
    TIMELINE.wait_for_context(context)
    context.clear()
    for other in contexts.every():
        other.peers.discard(context)
    SPACE.release_all(context)


@export("cuCtxCreate_v2")
def create(result: Word, flags: U32, device: CudaDevice) -> None:
    context = CudaContext(device, _checked(flags))
    context.references = 1
    threads.local.thread.contexts.append(context)
    result.value = context.handle


@export("cuCtxCreate_v3")
def create_with_affinity(result: Word, affinities: int, count: I32, flags: U32, device: CudaDevice) -> None:
    if affinities and count:
        raise unsupported("contexts that have part of a GPU")
    create(result, flags, device)


@export("cuCtxCreate_v4")
def create_with_options(result: Word, options: int, flags: U32, device: CudaDevice) -> None:
    affinities, count, graphics = words(options, 3) if options else (0, 0, 0)
    if graphics:
        raise unsupported("contexts that are shared with graphics")
    create_with_affinity(result, affinities, count & 0xFFFF_FFFF, flags, device)


@export("cuCtxAttach")
def attach(result: Word, flags: U32) -> None:
    require(not flags)
    current().references += 1
    result.value = current().handle


@export("cuCtxDetach")
def detach(context: CudaContext) -> None:
    require(context.references, Status.INVALID_CONTEXT)
    if context.references > 1:
        context.references -= 1
    else:
        destroy(context)


@export("cuCtxDestroy cuCtxDestroy_v2")
def destroy(context: CudaContext) -> None:
    require(not context.is_primary, Status.INVALID_CONTEXT, "a primary context is released, not destroyed")
    _reset(context)
    context.references = 0
    context.close()
    if threads.local.thread.contexts[-1:] == [context]:
        threads.local.thread.contexts.pop()


@export("cuCtxPushCurrent cuCtxPushCurrent_v2")
def push(context: CudaContext | None) -> None:
    if not context:
        raise Failure(Status.INVALID_VALUE)
    threads.local.thread.contexts.append(context)


@export("cuCtxPopCurrent cuCtxPopCurrent_v2")
def pop(result: Word | None) -> None:
    require(threads.local.thread.contexts, Status.INVALID_CONTEXT)
    put(result, threads.local.thread.contexts.pop().handle)


@export("cuCtxSetCurrent")
def set_current(context: CudaContext | None) -> None:
    threads.make_current(context)


@export("cuCtxGetCurrent", needs_init=False)
def get_current(result: Word) -> None:
    stack = threads.local.thread.contexts
    result.value = stack[-1].handle if stack else 0


@export("cuCtxGetDevice", without="context")
@export("cuCtxGetDevice_v2")
def device_of(result: Int, context: CudaContext | None) -> None:
    result.value = (context or threads.bound()).device.ordinal


@export("cuCtxGetId")
def id_of(context: CudaContext | None, result: Word) -> None:
    result.value = (context or threads.bound()).id


@export("cuCtxGetApiVersion")
def api_version(context: CudaContext | None, result: Int) -> None:
    require(context or threads.bound())
    result.value = _API_VERSION


@export("cuCtxGetFlags")
def get_flags(result: Int) -> None:
    result.value = current().flags | (_MAP_HOST if current().is_primary else 0)


@export("cuCtxSetFlags")
def set_flags(flags: U32) -> None:
    current().flags = _checked(flags)


@export("cuCtxSynchronize cudaDeviceSynchronize cudaThreadSynchronize", without="context")
@export("cuCtxSynchronize_v2")
def synchronize(context: CudaContext | None) -> None:
    streams.synchronize(context or threads.bound())
    pools.release_surplus()


def _context_with_limit(number: int) -> CudaContext:
    context = current()
    is_gone = number == contexts.SYNC_DEPTH_LIMIT and context.device.gpu.sm >= 90
    require(number < len(context.limits))
    require(not is_gone, Status.UNSUPPORTED_LIMIT)
    return context


@export("cuCtxGetLimit cudaDeviceGetLimit cudaThreadGetLimit")
def get_limit(result: Word, number: U32) -> None:
    result.value = _context_with_limit(number).limits[number]


@export("cuCtxSetLimit cudaDeviceSetLimit cudaThreadSetLimit")
def set_limit(number: U32, value: int) -> None:
    context = _context_with_limit(number)
    require(value <= _HIGHEST_LIMITS.get(number, value))
    if number == contexts.PRINTF_LIMIT:
        require(not context.has_printed, note="a kernel that prints has been launched, so the buffer's size is fixed")
    if number == contexts.HEAP_LIMIT:
        require(value <= LARGEST_HEAP_BYTES, Status.OUT_OF_MEMORY, f"the heap can have {LARGEST_HEAP_BYTES:,} bytes")
        require(not context.heap or context.heap.resize(value), note="a kernel has used the heap, so its size is fixed")
    if number == contexts.PERSISTING_LIMIT:
        require(value <= context.device.gpu.persisting_l2_bytes)
    context.limits[number] = round_up(value, _STACK_GRAIN) if number == contexts.STACK_LIMIT else value


@export("cuCtxGetCacheConfig cudaDeviceGetCacheConfig cudaThreadGetCacheConfig")
def get_cache_config(result: Int) -> None:
    result.value = current().cache_config


@export("cuCtxSetCacheConfig cudaDeviceSetCacheConfig cudaThreadSetCacheConfig")
def set_cache_config(config: U32) -> None:
    require(config <= contexts.LAST_CACHE_CONFIG)
    current().cache_config = config


@export("cuCtxGetSharedMemConfig cudaDeviceGetSharedMemConfig")
def get_bank_config(result: Int) -> None:
    result.value = current().bank_config


@export("cuCtxSetSharedMemConfig cudaDeviceSetSharedMemConfig")
def set_bank_config(config: U32) -> None:
    require(config <= contexts.LAST_BANK_CONFIG)
    current().bank_config = config or 1


@export("cuCtxResetPersistingL2Cache cudaCtxResetPersistingL2Cache")
def reset_cache() -> None:
    """There is no cache."""
    current()


@export("cuCtxEnablePeerAccess")
def enable_peer(peer: CudaContext, flags: U32) -> None:
    context = current()
    require(not flags)
    require(peer.device is not context.device, Status.PEER_ACCESS_UNSUPPORTED)
    require(context.device.can_access(peer.device), Status.PEER_ACCESS_UNSUPPORTED)
    require(peer not in context.peers, Status.PEER_ACCESS_ALREADY_ENABLED)
    context.peers.add(peer)


@export("cuCtxDisablePeerAccess")
def disable_peer(peer: CudaContext) -> None:
    require(peer in current().peers, Status.PEER_ACCESS_NOT_ENABLED)
    TIMELINE.wait_for_context(current())
    current().peers.remove(peer)


@export("cudaDeviceEnablePeerAccess")
def enable_peer_device(peer: CudaDevice, flags: U32) -> None:
    enable_peer(primary(peer), flags)


@export("cudaDeviceDisablePeerAccess")
def disable_peer_device(peer: CudaDevice) -> None:
    disable_peer(primary(peer))


@export("cuDevicePrimaryCtxRetain")
def retain_primary(result: Word, device: CudaDevice) -> None:
    primary(device).references += 1
    result.value = primary(device).handle


@export("cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2")
def release_primary(device: CudaDevice) -> None:
    context = primary(device)
    require(context.references, Status.INVALID_CONTEXT)
    context.references -= 1
    if not context.references:
        _reset(context)


@export("cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2")
def reset_primary(device: CudaDevice) -> None:
    _reset(primary(device))


@export("cuDevicePrimaryCtxGetState")
def primary_state(device: CudaDevice, flags: Int | None, is_active: Int | None) -> None:
    put(flags, primary(device).flags)
    put(is_active, primary(device).references > 0)


@export("cuDevicePrimaryCtxSetFlags cuDevicePrimaryCtxSetFlags_v2")
def set_primary_flags(device: CudaDevice, flags: U32) -> None:
    primary(device).flags = _checked(flags)


@export("cudaSetDevice")
def set_device(device: CudaDevice) -> None:
    threads.make_current(threads.hold_for_runtime(primary(device)))


@export("cudaGetDevice")
def get_device(result: Int) -> None:
    result.value = threads.current_device().ordinal


@export("cudaInitDevice")
def init_device(device: CudaDevice, flags: U32, are_flags_valid: U32) -> None:
    require(are_flags_valid <= 1)
    if are_flags_valid:
        set_primary_flags(device, flags)
    threads.hold_for_runtime(primary(device))


@export("cudaSetDeviceFlags")
def set_device_flags(flags: U32) -> None:
    set_primary_flags(threads.current_device(), flags)


@export("cudaGetDeviceFlags")
def get_device_flags(result: Int) -> None:
    result.value = primary(threads.current_device()).flags | _MAP_HOST


@export("cudaDeviceReset cudaThreadExit")
def reset_device() -> None:
    # A context that the program made itself is left alone.
    if all(each.is_primary for each in threads.local.thread.contexts[-1:]):
        _reset(context := primary(threads.current_device()))
        # Unless the program has retained it too, it sleeps until the runtime next needs it.
        if context.is_held_by_runtime and context.references == 1:
            context.references, context.is_held_by_runtime = 0, False
    threads.local.thread.last_error = Status.SUCCESS
