/* varlib.device: the name of a place where Variables can live. */
#pragma once

#include "variable/errors.h"

#include "base/device.h"

extern PyTypeObject DeviceType;

/* A borrowed reference. */
PyObject *device_object(Device device);

static inline bool can_name_device(PyObject *object) {
    return PyUnicode_Check(object) || Py_IS_TYPE(object, &DeviceType) || PyLong_CheckExact(object);
}

/* The device that plain "cuda" means on this thread. */
extern _Thread_local int current_cuda_ordinal;

/* Sets a CUDA device up at its first use, which runs Python code. Raises if it is not there. */
bool device_open(Device device);

/* From a string, a varlib.device or a CUDA device's index. Raises if there is no such device here.
 */
bool device_from_object(PyObject *object, Device *device);

bool devices_init(PyObject *module);
