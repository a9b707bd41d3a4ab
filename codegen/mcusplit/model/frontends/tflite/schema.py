"""Names for the schema's enumerations, and operator options in both directions.

Options are found by reflection over the generated classes, so operators that mcusplit does not
know keep their settings.
"""

import functools
import re
import sys
from typing import Any

import flatbuffers
import numpy as np
import tflite

from mcusplit.ir.graph import HANDLE, DType, Options

FILE_IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3
# Operator codes above this do not fit the old one-byte field.
LARGEST_DEPRECATED_CODE = 127


def _names(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if not name.startswith("_")}


OPERATOR_NAMES = _names(tflite.BuiltinOperator)
OPERATOR_CODES = {name: code for code, name in OPERATOR_NAMES.items()}
TYPE_NAMES = _names(tflite.TensorType)
# An operator has two fields for options, as the first ran out of type codes.
OPTION_TABLES = {
    field: _names(getattr(tflite, field)) for field in ("BuiltinOptions", "BuiltinOptions2")
}
OPTION_CODES = {
    table: (field, code)
    for field, tables in OPTION_TABLES.items()
    for code, table in tables.items()
}

_NUMPY_TYPES = "BOOL COMPLEX64 COMPLEX128 FLOAT16 FLOAT32 FLOAT64 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"  # noqa: E501
DTYPES: dict[int, DType] = {
    getattr(tflite.TensorType, name): np.dtype(name.lower()) for name in _NUMPY_TYPES.split()
}
DTYPES[tflite.TensorType.RESOURCE] = HANDLE
TYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}


def read_operator_code(opcode: Any) -> int:
    """Files fill the old field, the new one or both. The package's accessor misses the second."""
    new_field_slot = 10
    code = opcode._tab.GetSlot(new_field_slot, 0, flatbuffers.number_types.Int32Flags)
    return int(max(code, opcode.DeprecatedBuiltinCode()))


@functools.cache
def _fields(table: str) -> dict[str, str]:
    """Snake-case name -> the schema's name, for each field of an options table."""
    module = sys.modules[getattr(tflite, table).__module__]
    prefix = f"{table}Add"
    fields = [name.removeprefix(prefix) for name in vars(module) if name.startswith(prefix)]
    return {re.sub(r"(?<!^)(?=[A-Z])", "_", field).lower(): field for field in fields}


def read_options(operator: Any) -> Options:
    union = "BuiltinOptions2" if operator.BuiltinOptions2Type() else "BuiltinOptions"
    code, stored = getattr(operator, f"{union}Type")(), getattr(operator, union)()
    if not code or stored is None:
        return Options()
    if code not in OPTION_TABLES[union]:
        return Options(f"options table {code}")
    table = OPTION_TABLES[union][code]
    view = getattr(tflite, table)()
    view.Init(stored.Bytes, stored.Pos)
    values = {}
    for name, field in _fields(table).items():
        if not hasattr(view, f"{field}AsNumpy"):
            values[name] = getattr(view, field)()
        elif not getattr(view, f"{field}IsNone")():
            values[name] = getattr(view, f"{field}AsNumpy")()
    return Options(table, values)


def write_options(builder: Any, options: Options) -> int:
    module = sys.modules[getattr(tflite, options.table).__module__]
    # A flatbuffer table cannot be open while its vectors and strings are written.
    values = {}
    for name, value in options.values.items():
        if isinstance(value, np.ndarray):
            values[name] = builder.CreateNumpyVector(value)
        elif isinstance(value, bytes):
            values[name] = builder.CreateString(value)
        elif value is not None:
            values[name] = value
    module.Start(builder)
    for name, value in values.items():
        getattr(module, f"Add{_fields(options.table)[name]}")(builder, value)
    return int(module.End(builder))
