// The native half of the executor: what instrumented kernels call, and what runs them.
//
// It is compiled once, with no system header. The enumerations that it shares with Python come
// from `protocol.py`. Each part below uses only those above it.

#include "machine.h"
#include "numbers.h"
#include "shadow.h"
#include "ordering.h"
#include "races.h"
#include "memory.h"
#include "simd.h"
#include "counting.h"
#include "threads.h"
#include "atomics.h"
#include "tensors.h"
