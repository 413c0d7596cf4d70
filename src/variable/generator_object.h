/* varlib.Generator: a stream of random numbers. */
#pragma once

#include "variable/variable.h"

#include "kernels/twister.h"

typedef struct {
    PyObject_HEAD
    Device device; /* decides how a seed starts the stream; any generator serves any device */
    RandomState state;
} Generator;

extern PyTypeObject GeneratorType;

/* One for each device. They live for the rest of the process. */
extern Generator *default_generators[DEVICE_COUNT];

/* The methods that also serve, on the CPU's default generator, as functions of the module. */
PyObject *generator_manual_seed(Generator *self, PyObject *seed);
PyObject *generator_seed(Generator *self, PyObject *ignored);
PyObject *generator_initial_seed(Generator *self, PyObject *ignored);
PyObject *generator_get_state(Generator *self, PyObject *ignored);
bool generator_restore(Generator *self, PyObject *state);

/* Restarts the other devices' default generators from the seed of the CPU's. */
void generators_follow_cpu_seed(void);

bool generators_init(PyObject *module);
