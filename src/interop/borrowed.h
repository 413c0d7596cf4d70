/* Variables over memory that belongs to another library. */
#pragma once

#include "variable/variable.h"

/* Put this first in a struct that holds whatever keeps the memory alive. */
typedef struct Loan {
    void (*give_back)(struct Loan *loan); /* ends the loan and frees the struct */
    Device device;
    bool read_only;
    bool immutable; /* nobody else will write either, so lazy copies may share it */
    bool is_copy;   /* made for us, so nobody else will read it */
    struct Loan *next_ending;
} Loan;

/* Another library's array. It may be anything that byte strides can describe. */
typedef struct {
    char *data; /* the element at index 0 */
    DType dtype;
    bool byte_swapped;
    int ndim;
    int64_t sizes[MAX_DIMS];
    int64_t byte_strides[MAX_DIMS];
} ForeignArray;

/* A Storage over the bytes. Consumes the loan, even on failure. */
Storage *storage_borrow(char *data, size_t nbytes, Loan *loan);

/* Makes a fresh copy of an array that was to be shared refuse writes. Consumes it, or NULL. */
Variable *as_stand_in(Variable *copy);

/* A Variable over the array, or a stand-in for it if its strides, alignment or byte order are ones
 * that kernels cannot read. Consumes the loan, even on failure. */
Variable *variable_borrow(const ForeignArray *array, Loan *loan);

/* Whether variable_borrow would make no copy. */
bool foreign_array_can_be_shared(const ForeignArray *array);

/* Converts the elements, in row-major order, into `out`. Allocates nothing and cannot fail. The
 * array's shape must have passed checked_numel. */
void foreign_array_copy(const ForeignArray *array, char *out, DType out_dtype);
