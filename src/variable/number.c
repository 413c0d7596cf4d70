/* Stand-ins for Python numbers.
 *
 * A loop uses the same few numbers again and again, so their Variables are remembered and shared.
 * Ops only read them. Their bytes are static, and count towards no statistic. */
#include "variable/variable.h"

#define PLACE_BITS 7

static Variable *remembered[1 << PLACE_BITS];
static int64_t values[1 << PLACE_BITS];
static Allocator lender = {.name = "numbers", .device = DEVICE_CPU};

/* The value is the element's bytes. */
static OUT_OF_LINE Variable *new_number(DType dtype, const void *value) {
    Variable *self = variable_new(dtype, DEVICE_CPU, (Shape){0}, NULL);
    if (self) {
        memcpy(variable_fresh_data(self), value, dtype_size(dtype));
        self->flags |= IS_NUMBER;
    }
    return self;
}

static OUT_OF_LINE Variable *number_with_bits(DType dtype, int64_t bits) {
    return dtype == DTYPE_BOOL ? new_number(dtype, &(uint8_t){bits}) : new_number(dtype, &bits);
}

Variable *variable_from_complex(Complex128 number) {
    return new_number(DTYPE_COMPLEX128, &number);
}

static OUT_OF_LINE Variable *first_in_place(size_t place, DType dtype, int64_t bits) {
    Storage *storage =
        storage_adopt(&(Allocation){(char *)&values[place], NULL, sizeof bits, &lender});
    Variable *self = storage ? variable_adopt(storage, dtype, (Shape){0}, NULL, 0)
                             : (Variable *)PyErr_NoMemory();
    if (!self)
        return NULL;
    if (remembered[place]) { /* filled meanwhile, by code that allocating ran */
        Py_DECREF(self);
        return number_with_bits(dtype, bits);
    }
    PyObject_GC_UnTrack(self); /* it holds no reference, and gc.get_objects must not give it out */
    storage->inference = false;
    self->flags |= IS_NUMBER;
    values[place] = bits;
    return remembered[place] = variable_ref(self);
}

/* Only gc.get_referents can show one to a program, which might then alter it. */
ALWAYS_INLINE bool is_intact(const Variable *self, size_t place) {
    return self->flags == (IS_CONTIGUOUS | IS_NUMBER) && self->ndim == 0 &&
           storage_read(self->storage) == (char *)&values[place] && !self->storage->escaped;
}

Variable *variable_from_number(Scalar number) {
    if (UNLIKELY(number.kind == KIND_BOOL))
        return number_with_bits(DTYPE_BOOL, number.integer != 0);
    DType dtype = number.kind == KIND_FLOAT ? DTYPE_FLOAT64 : DTYPE_INT64;
    int64_t bits = number.integer; /* or those of the double */
    size_t place = ((uint64_t)bits + dtype) * 0x9e3779b97f4a7c15 >> (64 - PLACE_BITS);
    Variable *self = remembered[place];
    if (UNLIKELY(!self))
        return first_in_place(place, dtype, bits);
    if (UNLIKELY(!is_intact(self, place)))
        return number_with_bits(dtype, bits);
    if (values[place] != bits || self->dtype != dtype) {
        if (Py_REFCNT(self) > 1 || self->storage->references > 1)
            return number_with_bits(dtype, bits);
        values[place] = bits;
        self->dtype = dtype;
    }
    return variable_ref(self);
}
