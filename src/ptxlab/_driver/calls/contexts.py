"""Contexts. What the runtime calls a device is that device's primary context."""

from ptxlab._driver.abi import I32, U32, Int, Word, export, put, words
from ptxlab._driver.core import contexts, streams, threads
from ptxlab._driver.core.contexts import Context, current, primary
from ptxlab._driver.core.devices import Device
from ptxlab._driver.status import Status, require, unsupported
from ptxlab._engine.memory import LARGEST_HEAP_BYTES

_ALL_FLAGS, _SCHEDULING, _MAP_HOST = 0xFF, 0x7, 0x8
_API_VERSION = 3020


def _checked(flags: int) -> int:
    require(flags <= _ALL_FLAGS and flags & _SCHEDULING in (0, 1, 2, 4))
    return flags


@export("cuCtxCreate_v2")
def create(result: Word, flags: U32, device: Device) -> None:
    context = Context(device, _checked(flags))
    context.references = 1
    threads.local.thread.contexts.append(context)
    result.value = context.handle


@export("cuCtxCreate_v3")
def create_with_affinity(result: Word, affinities: int, count: I32, flags: U32, device: Device) -> None:
    if affinities and count:
        raise unsupported("contexts that have part of a GPU")
    create(result, flags, device)


@export("cuCtxCreate_v4")
def create_with_options(result: Word, options: int, flags: U32, device: Device) -> None:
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
def detach(context: Context) -> None:
    require(context.references, Status.INVALID_CONTEXT)
    if context.references > 1:
        context.references -= 1
    else:
        destroy(context)


@export("cuCtxDestroy cuCtxDestroy_v2")
def destroy(context: Context) -> None:
    require(not context.is_primary, Status.INVALID_CONTEXT, "a primary context is released, not destroyed")
    context.reset()
    context.references = 0
    context.close()
    if threads.local.thread.contexts[-1:] == [context]:
        threads.local.thread.contexts.pop()


@export("cuCtxPushCurrent cuCtxPushCurrent_v2")
def push(context: Context) -> None:
    threads.local.thread.contexts.append(context)


@export("cuCtxPopCurrent cuCtxPopCurrent_v2")
def pop(result: Word | None) -> None:
    require(threads.local.thread.contexts, Status.INVALID_CONTEXT)
    put(result, threads.local.thread.contexts.pop().handle)


@export("cuCtxSetCurrent")
def set_current(context: Context | None) -> None:
    contexts.make_current(context)


@export("cuCtxGetCurrent")
def get_current(result: Word) -> None:
    stack = threads.local.thread.contexts
    result.value = stack[-1].handle if stack else 0


@export("cuCtxGetDevice", without="context")
@export("cuCtxGetDevice_v2")
def device_of(result: Int, context: Context | None) -> None:
    result.value = (context or contexts.bound()).device.ordinal


@export("cuCtxGetId")
def id_of(context: Context | None, result: Word) -> None:
    result.value = (context or contexts.bound()).id


@export("cuCtxGetApiVersion")
def api_version(context: Context | None, result: Int) -> None:
    require(context or contexts.bound())
    result.value = _API_VERSION


@export("cuCtxGetFlags")
def get_flags(result: Int) -> None:
    result.value = current().flags


@export("cuCtxSetFlags")
def set_flags(flags: U32) -> None:
    current().flags = _checked(flags)


@export("cuCtxSynchronize cudaDeviceSynchronize cudaThreadSynchronize", without="context")
@export("cuCtxSynchronize_v2")
def synchronize(context: Context | None) -> None:
    streams.synchronize(context or contexts.bound())


@export("cuCtxGetLimit cudaDeviceGetLimit cudaThreadGetLimit")
def get_limit(result: Word, number: U32) -> None:
    require(number < len(current().limits), Status.UNSUPPORTED_LIMIT)
    result.value = current().limits[number]


@export("cuCtxSetLimit cudaDeviceSetLimit cudaThreadSetLimit")
def set_limit(number: U32, value: int) -> None:
    context = current()
    require(number < len(context.limits), Status.UNSUPPORTED_LIMIT)
    if number == contexts.HEAP_LIMIT:
        require(value <= LARGEST_HEAP_BYTES, Status.OUT_OF_MEMORY, f"the heap can have {LARGEST_HEAP_BYTES:,} bytes")
        require(not context.heap or context.heap.resize(value), note="a kernel has used the heap, so its size is fixed")
    context.limits[number] = value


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
def enable_peer(peer: Context, flags: U32) -> None:
    context = current()
    require(not flags)
    require(peer.device is not context.device, threads.by_api(Status.PEER_ACCESS_UNSUPPORTED, Status.INVALID_DEVICE))
    require(context.device.can_access(peer.device), Status.PEER_ACCESS_UNSUPPORTED)
    require(peer not in context.peers, Status.PEER_ACCESS_ALREADY_ENABLED)
    context.peers.add(peer)


@export("cuCtxDisablePeerAccess")
def disable_peer(peer: Context) -> None:
    require(peer in current().peers, Status.PEER_ACCESS_NOT_ENABLED)
    current().peers.remove(peer)


@export("cudaDeviceEnablePeerAccess")
def enable_peer_device(peer: Device, flags: U32) -> None:
    enable_peer(primary(peer), flags)


@export("cudaDeviceDisablePeerAccess")
def disable_peer_device(peer: Device) -> None:
    disable_peer(primary(peer))


@export("cuDevicePrimaryCtxRetain")
def retain_primary(result: Word, device: Device) -> None:
    primary(device).references += 1
    result.value = primary(device).handle


@export("cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2")
def release_primary(device: Device) -> None:
    context = primary(device)
    require(context.references, Status.INVALID_CONTEXT)
    context.references -= 1
    if not context.references:
        context.reset()


@export("cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2")
def reset_primary(device: Device) -> None:
    primary(device).reset()


@export("cuDevicePrimaryCtxGetState")
def primary_state(device: Device, flags: Int | None, is_active: Int | None) -> None:
    put(flags, primary(device).flags)
    put(is_active, primary(device).references > 0)


@export("cuDevicePrimaryCtxSetFlags cuDevicePrimaryCtxSetFlags_v2")
def set_primary_flags(device: Device, flags: U32) -> None:
    primary(device).flags = _checked(flags)


@export("cudaSetDevice")
def set_device(device: Device) -> None:
    contexts.make_current(contexts.hold_for_runtime(primary(device)))


@export("cudaGetDevice")
def get_device(result: Int) -> None:
    result.value = contexts.current_device().ordinal


@export("cudaInitDevice")
def init_device(device: Device, flags: U32, are_flags_valid: U32) -> None:
    require(are_flags_valid <= 1)
    if are_flags_valid:
        set_primary_flags(device, flags)
    contexts.hold_for_runtime(primary(device))


@export("cudaSetDeviceFlags")
def set_device_flags(flags: U32) -> None:
    set_primary_flags(contexts.current_device(), flags)


@export("cudaGetDeviceFlags")
def get_device_flags(result: Int) -> None:
    result.value = primary(contexts.current_device()).flags | _MAP_HOST


@export("cudaDeviceReset cudaThreadExit")
def reset_device() -> None:
    primary(contexts.current_device()).reset()
    threads.local.thread.last_error = Status.SUCCESS
