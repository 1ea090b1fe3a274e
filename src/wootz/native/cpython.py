"""What word code knows of CPython: where objects keep things, and the functions of its C API."""

from __future__ import annotations

import ctypes
import functools
from types import CellType, FunctionType

from wootz.native.words import Foreign

HEAD = object.__basicsize__
TYPE_OF, LENGTH, LIST_ITEMS = HEAD - 8, HEAD, HEAD + 8
TUPLE_ITEMS, BYTES_DATA = tuple.__basicsize__, bytes.__basicsize__ - 1
EQ = 2

incref = Foreign("Py_IncRef", "v", "w")
decref = Foreign("Py_DecRef", "v", "w")

call_python = Foreign("PyObject_Vectorcall", "w", "wwww")
get_attribute = Foreign("PyObject_GetAttr", "w", "ww")
get_entry = Foreign("PyDict_GetItem", "w", "ww")
compare = Foreign("PyObject_RichCompareBool", "i", "wwi")
is_true = Foreign("PyObject_IsTrue", "i", "w")
as_long = Foreign("PyLong_AsLongLongAndOverflow", "w", "ww")
capsule_name = Foreign("PyCapsule_GetName", "w", "w")
capsule_pointer = Foreign("PyCapsule_GetPointer", "w", "ww")

new_float = Foreign("PyFloat_FromDouble", "w", "d")
new_int = Foreign("PyLong_FromLongLong", "w", "w")
new_bool = Foreign("PyBool_FromLong", "w", "w")
new_bytes = Foreign("PyBytes_FromStringAndSize", "w", "ww")
new_tuple = Foreign("PyTuple_New", "w", "w")
new_object = Foreign("PyType_GenericAlloc", "w", "ww")

clear_error = Foreign("PyErr_Clear", "v", "")
error_occurred = Foreign("PyErr_Occurred", "w", "")
error_matches = Foreign("PyErr_ExceptionMatches", "i", "w")
run_signal_handlers = Foreign("PyErr_CheckSignals", "i", "")
no_memory = Foreign("PyErr_NoMemory", "w", "")

thread_value = Foreign("PyThread_tss_get", "w", "w")
is_initialized = Foreign("Py_IsInitialized", "i", "")
release_gil = Foreign("PyEval_SaveThread", "w", "")
retake_gil = Foreign("PyEval_RestoreThread", "v", "w")
take_gil = Foreign("PyGILState_Ensure", "i", "")
restore_gil = Foreign("PyGILState_Release", "v", "i")


@functools.cache
def fields() -> dict[tuple[type, object], int]:
    """The offsets of the attributes that most guards read, found by looking in an example."""
    examples = {(FunctionType, "__code__"): lambda: None, (CellType, "cell_contents"): CellType(0)}
    return {
        (cls, name): offset
        for (cls, name), example in examples.items()
        for offset in range(HEAD, cls.__basicsize__, 8)
        if ctypes.c_uint64.from_address(id(example) + offset).value == id(getattr(example, name))
    }
