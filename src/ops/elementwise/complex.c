/* The elementwise ops that complex numbers bring, none of which is holomorphic. The gradient of a
 * real loss by z = x + iy is dL/dx + i dL/dy, as in PyTorch. abs is in unary.c. */
#include "ops/common/algebra.h"

#include "kernels/complex_map.h"
#include "kernels/math/formulas.h"
#include "ops/common/jvp.h"

/* conj */

COMPLEX_LOOPS(conj_complex, 1, COMPLEX_OF(T, RE(a), -IM(a)));
static const MapKernel conj_kernel = {.arity = 1, COMPLEX_ENTRIES(conj_complex)};

static Variable *conj_vjp(Backward *b) {
    return op_conj(b->grad);
}

static const Primitive conj_op = {"ConjBackward0", conj_vjp, .kernel = &conj_kernel};

Variable *op_conj(Variable *x) {
    return x && dtype_is_complex(x->dtype) ? apply_elementwise(&conj_op, &x) : variable_ref(x);
}

static void *call_conj(const Call *call) {
    Variable *x = call->args[0].tensor;
    return dtype_is_complex(x->dtype) ? run_elementwise(call, &conj_op, &x) : variable_ref(x);
}

/* complex and polar */

#define PAIR_OF_T __typeof__(__builtin_complex((T)0, (T)0))
FOR_FLOATS(MAP_LOOP, pair_kernel, , PAIR_OF_T, 2, COMPLEX_OF(Result, a, b))
static const MapKernel pair_kernel = {.arity = 2,
                                      .gives = GIVES_COMPLEX,
                                      FORMULAS("COMPLEX_OF(Result, a, b)", NULL, NULL)
                                          SCALAR_FLOAT_ENTRIES(pair_kernel)};

static Variable *complex_vjp(Backward *b) {
    return (b->input == 0 ? op_real : op_imag)(b->grad);
}

static const Primitive complex_op = {"ComplexBackward0", complex_vjp, .kernel = &pair_kernel,
                                     .jvp = linear_jvp};

Variable *op_complex(Variable *real, Variable *imaginary) {
    return apply_binary(&complex_op, real, imaginary);
}

static bool check_parts(const Variable *a, const Variable *b) {
    return (dtype_is_float(a->dtype) && a->dtype == b->dtype) ||
           fail(PyExc_RuntimeError,
                "expected two Variables of float32 or two of float64, not %s and %s",
                dtype_name(a->dtype), dtype_name(b->dtype));
}

static void *call_complex(const Call *call) {
    Variable *real = call->args[0].tensor, *imaginary = call->args[1].tensor;
    return check_parts(real, imaginary) ? op_complex(real, imaginary) : NULL;
}

static Variable *times_i(Backward *b, Variable *real) {
    return temp(b, op_complex(constant(b, 0), real));
}

/* The loops of cos and sin fill buffers, a batch at a time. */
#define POLAR_LOOP(dtype, T, name)                                                               \
    static void name##_##dtype(char *out, const char *const *in, const int64_t *steps,           \
                               int64_t count) {                                                  \
        enum { BATCH = 128 };                                                                    \
        _Alignas(MAX_BLOCK_BYTES) T cosines[BATCH], sines[BATCH];                                \
        for (int64_t done = 0; done < count; done += BATCH) {                                    \
            const int64_t size = smaller(count - done, BATCH), wave_steps[] = {1, steps[2]};     \
            const char *angles = in[1] + done * steps[2] * sizeof(T);                            \
            cos_op.kernel->loops[cpu_target][dtype]((char *)cosines, &angles, wave_steps, size); \
            sin_op.kernel->loops[cpu_target][dtype]((char *)sines, &angles, wave_steps, size);   \
            for (int64_t i = 0; i < size; i++) {                                                 \
                const T length = ((const T *)in[0])[(done + i) * steps[1]];                      \
                T *pair = (T *)out + 2 * (done + i) * steps[0];                                  \
                pair[0] = length * cosines[i], pair[1] = length * sines[i];                      \
            }                                                                                    \
        }                                                                                        \
    }

FOR_FLOATS(POLAR_LOOP, polar_kernel)
static const MapKernel polar_kernel = {
    .arity = 2,
    .gives = GIVES_COMPLEX,
    .extra_cost = LONG_FORMULA_COST,
    FORMULAS("COMPLEX_OF(Result, a * REAL_FUNCTION(cos)(b), a * REAL_FUNCTION(sin)(b))", NULL, NULL)
        SCALAR_FLOAT_ENTRIES(polar_kernel)};

static const Primitive polar_op;

/* Turned back by the angle, the gradient has its parts along the radius and across it. */
static Variable *polar_vjp(Backward *b) {
    Variable *backwards = function_of(b, &neg_op, b->saved[SLOT_B]);
    Variable *turned = times(b, b->grad, function_of_pair(b, &polar_op, constant(b, 1), backwards));
    return b->input == 0 ? op_real(turned) : op_mul(temp(b, op_imag(turned)), b->saved[SLOT_A]);
}

static Variable *polar_jvp(Forward *f) {
    Variable *sum = NULL, *stretch = f->tangents[0], *turn = f->tangents[1];
    const bool ok = (!stretch || add_term(&sum, apply_binary(&polar_op, stretch, f->in[1]))) &&
                    (!turn || add_term(&sum, op_mul(times_i(&f->b, turn), f->result)));
    return ok ? sum : NULL;
}

static const Primitive polar_op = {"PolarBackward0",
                                   polar_vjp,
                                   .kernel = &polar_kernel,
                                   .jvp = polar_jvp,
                                   .saves = {USES_B, USES_BOTH},
                                   .conjugates_itself = true};

static void *call_polar(const Call *call) {
    Variable *length = call->args[0].tensor, *angle = call->args[1].tensor;
    return check_parts(length, angle) ? apply_binary(&polar_op, length, angle) : NULL;
}

/* sgn and angle, whose derivatives at 0 are 0. A change t of z turns it by imag(t / z). */

static Variable *over_or_zero(Backward *b, Variable *x, Variable *z) {
    Variable *is_zero = with_number(b, &eq_op, z, 0);
    Variable *divisor = temp(b, op_where(is_zero, constant(b, 1), z));
    return temp(b, op_where(is_zero, constant(b, 0), over(b, x, divisor)));
}

static Variable *turn(Backward *b, Variable *change) {
    return op_imag(over_or_zero(b, change, b->saved[SLOT_A]));
}

COMPLEX_LOOPS(sgn_complex, 1, complex_sign(a));
static const MapKernel sgn_kernel = {.arity = 1, COMPLEX_ENTRIES(sgn_complex)};

/* As a map of the plane this is its own transpose, so it serves forward mode too. */
static Variable *sgn_vjp(Backward *b) {
    return op_mul(times_i(b, temp(b, turn(b, b->grad))), b->saved[SLOT_RESULT]);
}

static const Primitive sgn_op = {"SgnBackward0", sgn_vjp, .kernel = &sgn_kernel,
                                 .saves = {USES_A | USES_RESULT}, .conjugates_itself = true};

Variable *op_sgn(Variable *x) {
    return x && dtype_is_complex(x->dtype) ? apply_elementwise(&sgn_op, &x) : op_sign(x);
}

static void *call_sgn(const Call *call) {
    Variable *x = call->args[0].tensor;
    return run_elementwise(call, dtype_is_complex(x->dtype) ? &sgn_op : &sign_op, &x);
}

LOOPS_ON_PARTS(angle_complex, atan2_op.kernel, 1, vector_atan2(IM(a), RE(a)));
FLOAT_KERNEL(angle_kernel, 1,
             a < 0    ? (T)M_PI
             : a == a ? 0
                      : a,
             .gives = GIVES_REAL, SCALAR_COMPLEX_ENTRIES(angle_complex));

static Variable *angle_vjp(Backward *b) {
    Variable *z = b->saved[SLOT_A];
    if (!dtype_is_complex(z->dtype))
        return zero_gradient(b);
    return variable_ref(over_or_zero(b, times_i(b, b->grad), conjugated(b, z)));
}

static Variable *angle_jvp(Forward *f) {
    return dtype_is_complex(f->in[0]->dtype) ? turn(&f->b, f->tangents[0]) : NULL;
}

static const Primitive angle_op = {"AngleBackward0",  angle_vjp,        .kernel = &angle_kernel,
                                   .saves = {USES_A}, .jvp = angle_jvp, .needs_float = true};

const OpDefinition complex_ops[] = {
    {"conj(input: Tensor) -> Tensor",
     "A copy with each imaginary part negated, or the input itself if it is real.", PLAIN,
     call_conj},
    {"conj_physical(input: Tensor) -> Tensor", "Another name for conj.", ALL_FORMS, call_conj},
    {"complex(real: Tensor, imag: Tensor) -> Tensor", "Complex numbers from their two parts.",
     FUNCTION | OUT, call_complex},
    {"polar(abs: Tensor, angle: Tensor) -> Tensor",
     "Complex numbers from their lengths and angles.", FUNCTION | OUT, call_polar},
    {"sgn(input: Tensor) -> Tensor", "Each element over its absolute value, or 0 for 0.", ALL_FORMS,
     call_sgn},
    {"angle(input: Tensor) -> Tensor",
     "The angle of each element in the complex plane, from -pi to pi.", WITH_OUT, call_elementwise,
     &angle_op},
    {0},
};
