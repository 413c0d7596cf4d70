/* Who may take over a call from Python through __torch_function__, and the default device.
 * bindings/call/overriding.h makes the calls. */
#pragma once

#include "variable/variable.h"

/* The living Variables that have OVERRIDES, and the threads that have function modes or a default
 * device. While it is zero, the bindings look at a call's arguments only after refusing them. */
extern INTERNAL int overriders;

/* This thread's TorchFunctionModes, or NULL: a tuple of the innermost, and the rest if any. */
extern _Thread_local PyObject *function_modes;

/* The varlib.device on which this thread's factories make Variables, or NULL for the CPU. */
extern _Thread_local PyObject *default_device;

/* Puts a value or NULL in one of those two, and gives the old one. Both references pass along.
 * A value counts in active_modes too, which turns the short paths and replays off. */
PyObject *swap_thread_setting(PyObject **setting, PyObject *value);

/* "__torch_function__", and the value of it by which a class opts out. Set at start-up. */
extern PyObject *override_name, *disabled_override;

/* Whether a class written in Python has a __torch_function__ that is not disabled. */
bool type_overrides(PyTypeObject *type);

static inline void set_overrides(Variable *variable, bool overrides) {
    overriders += overrides - !!(variable->flags & OVERRIDES);
    variable->flags = overrides ? variable->flags | OVERRIDES : variable->flags & ~OVERRIDES;
}
