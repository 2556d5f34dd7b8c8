"""One view of tensors, NumPy arrays and lists of floats: their bytes, sums and finiteness."""

from __future__ import annotations

import array
import contextlib
import ctypes
import math
import sys
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

# Enough for the layers of a model's cache; beyond it a container is data, and the walk would be the cost.
MAX_PARTS = 256
# An odd number of words, so that the table's rows are out of step with the array's.
ROW_BYTES, FEWEST_ROWS = 509 * 8, 32
_MEMORY = ctypes.c_char * (sys.maxsize // 2)


class Array:
    """Numbers in row-major order. `data` borrows the memory of the original, so it is read at once."""

    dtype: str
    shape: Sequence[int]
    data: memoryview
    size: int
    _crc: int | None = None

    @property
    def crc(self) -> int:
        if self._crc is None:
            self._crc = self._digest()
        return self._crc

    def _digest(self) -> int:
        """A large array is read as a table of integers. Its sums take a fraction of a CRC's time."""
        whole = len(self.data) - len(self.data) % ROW_BYTES
        if whole < FEWEST_ROWS * ROW_BYTES:
            return zlib.crc32(self.data)
        library = sys.modules.get("numpy") or sys.modules["torch"]
        table = library.frombuffer(self.data[:whole], dtype=library.int64).reshape(-1, ROW_BYTES // 8)
        sums = array.array("q", table.sum(0).tolist() + table.sum(1).tolist())
        return zlib.crc32(self.data[whole:], zlib.crc32(sums))

    def sums(self, blocks: int) -> list[float]:
        """Sums in float64 over equal runs of elements, and then over what is left."""
        raise NotImplementedError

    def flaw(self) -> str:
        """The worst that the array holds of `nan`, `inf` and `-inf`, or else nothing."""
        raise NotImplementedError


def _flaw(values: Any) -> str:
    if (values != values).any():
        return "nan"
    return "inf" if (values == math.inf).any() else "-inf" if (values == -math.inf).any() else ""


class Tensor(Array):
    def __init__(self, tensor: Any) -> None:
        if tensor.is_sparse:
            tensor = tensor.coalesce().values()
        tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
        if tensor.is_complex():
            tensor = sys.modules["torch"].view_as_real(tensor)
        elif tensor.element_size() == 1 and tensor.is_floating_point():
            tensor = tensor.float()
        self._tensor = tensor = tensor.contiguous()
        self.dtype = str(tensor.dtype).rpartition(".")[2]
        self.shape = tensor.shape
        self.size = tensor.numel()
        # `Tensor.numpy` would need NumPy, lacks bfloat16, and forbids resizing the tensor ever after.
        address = tensor.data_ptr()
        length = self.size * tensor.element_size() if address else 0
        self.data = memoryview(_MEMORY.from_address(address or id(self))).cast("B")[:length]

    def sums(self, blocks: int) -> list[float]:
        if self.dtype == "float32" and (numpy := sys.modules.get("numpy")):
            # PyTorch would first make a copy in float64, which costs more than all else that a trace does.
            return NumPy(numpy.frombuffer(self.data, "float32")).sums(blocks)
        flat, even, double = (
            self._tensor.view(-1),
            self.size - self.size % blocks,
            sys.modules["torch"].float64,
        )
        rest = flat[even:].sum(dtype=double).item() if even < self.size else 0.0
        return [*flat[:even].view(blocks, -1).sum(1, dtype=double).tolist(), rest]

    def flaw(self) -> str:
        if not self._tensor.is_floating_point() or math.isfinite(self._tensor.sum().item()):
            return ""
        return _flaw(self._tensor)


class NumPy(Array):
    def __init__(self, values: Any) -> None:
        self._numpy = numpy = sys.modules["numpy"]
        values = numpy.asarray(values)
        if values.dtype.kind == "c":
            values = numpy.stack([values.real, values.imag], axis=-1)
        # Extended floats have padding bytes, which differ from run to run.
        dtype = values.dtype.newbyteorder("=") if values.itemsize <= 8 else numpy.dtype("float64")
        self._flat = numpy.ascontiguousarray(values, dtype).reshape(-1)
        self.dtype, self.shape, self.size = dtype.name, values.shape, values.size
        self.data = memoryview(self._flat.view("uint8"))

    def sums(self, blocks: int) -> list[float]:
        even = self.size - self.size % blocks
        with self._numpy.errstate(all="ignore"):
            heads = self._flat[:even].reshape(blocks, -1).sum(1, dtype="float64").tolist()
            return [*heads, float(self._flat[even:].sum(dtype="float64"))]

    def flaw(self) -> str:
        return "" if self._numpy.isfinite(self._flat).all() else _flaw(self._flat)


class Floats(Array):
    def __init__(self, values: array.array[float], shape: Sequence[int]) -> None:
        self._values = values
        self.dtype, self.shape, self.size = "float64", shape, len(values)
        self.data = memoryview(values).cast("B")

    def _digest(self) -> int:
        return zlib.crc32(self.data)

    def sums(self, blocks: int) -> list[float]:
        run = self.size // blocks
        heads = [sum(self._values[block * run : (block + 1) * run]) for block in range(blocks)]
        return [*heads, sum(self._values[blocks * run :])]

    def flaw(self) -> str:
        if math.isfinite(sum(self._values)):
            return ""
        found = {repr(value) for value in self._values if not math.isfinite(value)}
        return next((flaw for flaw in ("nan", "inf", "-inf") if flaw in found), "")


def is_tensor(value: object) -> bool:
    # By type: `isinstance` would wake lazy proxies.
    return issubclass(type(value), getattr(sys.modules.get("torch"), "Tensor", ()))


def unobserved() -> Any:
    """A context in which the tracer's own arithmetic is neither traced nor seen by the user's modes."""
    core = getattr(sys.modules.get("torch"), "_C", None)
    return getattr(core, "_DisableTorchDispatch", contextlib.nullcontext)()


def readable(tensor: Any) -> Any:
    """The plain tensor that holds the values, or None: meta, fake and batched tensors have none."""
    torch = sys.modules["torch"]
    tensor = getattr(tensor, "_local_tensor", tensor)  # A DTensor's shard.
    if (
        type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        or torch.nn.parameter.is_lazy(tensor)
        or tensor.is_meta
        or tensor.is_nested
        or tensor.is_quantized
        or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    ):
        return None
    if tensor.is_sparse:
        return tensor
    if tensor.layout is not torch.strided or tensor._is_zerotensor():
        return None
    # Sharded training frees a parameter's storage and keeps its shape.
    return tensor if tensor.untyped_storage().nbytes() else None


def arrays_in(value: Any, depth: int = 3) -> Iterator[Array]:
    """The numbers in a value, through lists, dictionaries and the attributes of plain objects."""
    kind = type(value)
    numpy = sys.modules.get("numpy")
    if is_tensor(value):
        tensor = readable(value)
        if tensor is not None:
            yield Tensor(tensor)
    elif issubclass(kind, (getattr(numpy, "ndarray", ()), getattr(numpy, "inexact", ()))):
        if value.dtype.kind in "biufc":
            yield NumPy(value)
    elif kind is float:
        yield Floats(array.array("d", [value]), ())
    elif issubclass(kind, (list, tuple, array.array)) and (floats := _floats(value)):
        yield floats
    elif depth:
        for part in _parts(value)[:MAX_PARTS]:
            yield from arrays_in(part, depth - 1)


def _parts(value: Any) -> Sequence[Any]:
    if issubclass(type(value), (list, tuple)):
        return value  # type: ignore[no-any-return]
    if issubclass(type(value), dict):
        return list(value.values())
    if hasattr(type(value), "__dataclass_fields__"):
        return [getattr(value, name, None) for name in value.__dataclass_fields__]
    return ()


def _floats(value: Any) -> Floats | None:
    """A list of numbers, or of equally long lists of them, as one array."""
    rows, shape = [value], [len(value)]
    if value and all(type(row) is list and len(row) == len(value[0]) for row in value):
        rows, shape = value, [len(value), len(value[0])]
    if not all(issubclass(type(item), (int, float)) for row in rows for item in row) or not shape[-1]:
        return None
    try:
        return Floats(array.array("d", [item for row in rows for item in row]), shape)
    except OverflowError:
        return None


def checksum(values: Any) -> int:
    """Stands for a call's inputs, of which only equality is ever asked."""
    total = 0
    for value in values:
        if is_tensor(value) and (tensor := readable(value)) is not None:
            if not tensor.is_sparse and not tensor.is_contiguous():
                # In memory order a transposed weight needs no copy.
                value = tensor.detach().permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))
        elif type(value) in (int, bool):
            total = zlib.crc32(hex(value).encode(), total)
        for found in arrays_in(value):
            # That of a single array is its own, as modules expect.
            total = zlib.crc32(found.crc.to_bytes(4, "little"), total) if total else found.crc
    return total
