/* Letting forward derivatives through no_grad, which stops only those of reverse mode.
 *
 * Forward mode is imitated with backward passes, so what it differentiates must be recorded. While
 * its function runs, an op under no_grad is therefore recorded after all, behind a node that passes
 * gradients on only when `imitating_forward_mode`. */
#pragma once

#include "graph/history.h"

/* The newest node's sequence number when this thread's outermost such function began, plus one. 0
 * outside one, and within a custom Function's forward. */
extern _Thread_local uint64_t tangents_since;

extern const Primitive forward_only;

/* Returns the previous value. */
uint64_t swap_tangents_since(uint64_t value);

/* Whether no_grad is about to keep an op from recording what may have a tangent. */
bool no_grad_hides_tangent(const Variable *operand);

/* Raises NotImplementedError, for what cannot be recorded behind such a node. */
void *fail_hidden_tangent(const char *what);

/* Puts each result that is newer than `sequence` behind such a node. Consumes a Variable, a tuple,
 * any other result or NULL, and returns it or NULL. */
PyObject *for_forward_mode_only(PyObject *result, uint64_t sequence);
