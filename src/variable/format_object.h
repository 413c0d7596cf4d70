/* varlib.memory_format and varlib.layout: named constants about how elements are arranged. */
#pragma once

#include "variable/errors.h"

typedef enum {
    PRESERVE_FORMAT,   /* dimensions keep their order in memory */
    CONTIGUOUS_FORMAT, /* row-major order */
    FORMAT_COUNT,
} MemoryFormat;

/* These live for the rest of the process. Every Variable's layout is `strided`. */
extern PyObject *format_objects[FORMAT_COUNT], *strided_object;

/* "varlib", or "torch" under the alias: what the reprs of dtypes, Sizes and these begin with. */
extern const char *package_in_reprs;

/* Gives false, with no exception, for any other object. */
static inline bool format_from_object(PyObject *object, MemoryFormat *format) {
    *format = object == format_objects[CONTIGUOUS_FORMAT] ? CONTIGUOUS_FORMAT : PRESERVE_FORMAT;
    return object == format_objects[*format];
}

bool formats_init(PyObject *module);
