/* What to raise about a bad value that only a kernel can see. */
#pragma once

typedef enum { AS_RUNTIME_ERROR, AS_INDEX_ERROR } ErrorType;

/* The strings are static, since a device reports long after the op has returned. */
typedef struct {
    ErrorType type;
    const char *op;
    const char *message; /* with a %S for each value that it shows, up to three */
} DeferredError;
