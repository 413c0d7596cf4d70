/* What pickling.c and unpickling.c agree on. docs/pickling.md describes the format.
 *
 * Streams name varlib._unpickle and varlib._unpickle_extras, so those must keep their names and go
 * on reading every released version. */
#pragma once

#include "variable/variable.h"

#define FORMAT_VERSION 1
#define NATIVE_BYTE_ORDER (PY_BIG_ENDIAN ? "big" : "little")
/* From this size on, bytes are offered out of band, and are borrowed when they are loaded. */
#define LARGE_PAYLOAD 1024

/* varlib._unpickle. It reads both kinds of record, because finding a global costs pickle more than
 * all the rest of a small Variable does. */
extern PyObject *unpickle_function;

/* The same bytes on the device: the storage itself, or a copy. Consumes it; it may be NULL. */
Storage *storage_on_device(Storage *storage, Device device);
