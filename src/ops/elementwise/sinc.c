/* sinc(x) = sin(pi x) / (pi x). A real x loses its whole turns before it meets pi, since they would
 * only add rounding. Near 0 the slope's terms cancel, so Taylor's series stands in for them. */
#include "ops/common/algebra.h"

#include "kernels/complex_map.h"
#include "kernels/math/formulas.h"
#include "ops/common/jvp.h"
#include "ops/elementwise/arithmetic.h"

#define TIMES_PI(z) COMPLEX_OF(T, RE(z) * M_PI, IM(z) * M_PI)

FOR_TARGETS(LONG_COMPLEX_LOOPS, sinc_complex, 1,
            (int)FORM_OF(has_tame_sin, RE(a))(TIMES_PI(a)) & FORM_OF(has_tame_length, RE(a))(a),
            complex_quotient(FORM_OF(complex_sin, RE(a))(TIMES_PI(a)), TIMES_PI(a)),
            a == 0 ? 1 : complex_quotient(csin(a * M_PI), (Complex128)a *M_PI))
COMPLEX_TEXT(sinc_complex, "");
LONG_FLOAT_KERNEL(sinc_kernel, 1,
                  a == 0
                      ? 1
                      : vector_sin((T)M_PI * (a - 2 * REAL_FUNCTION(rint)(a / 2))) / ((T)M_PI * a),
                  COMPLEX_ENTRIES(sinc_complex));

/* a times the slope at b. Its series is -pi^2 x / 3 (1 - z / 10 (1 - z / 28
 * (...))) in z = (pi x)^2, where divisor k is 2 k (2 k + 3). */
LONG_FLOAT_KERNEL(
    sinc_gradient_kernel, 2,
    a * (REAL_FUNCTION(fabs)(b) < (T)0.08
            ? b * (T)(-M_PI * M_PI / 3) *
                  (1 - b * b * (T)(M_PI * M_PI / 10) *
                           (1 - b * b * (T)(M_PI * M_PI / 28) *
                                    (1 - b * b * (T)(M_PI * M_PI / 54) *
                                             (1 - b * b * (T)(M_PI * M_PI / 88) *
                                                      (1 - b * b * (T)(M_PI * M_PI / 130))))))
            : (vector_cos((T)M_PI * (b - 2 * REAL_FUNCTION(rint)(b / 2))) -
               vector_sin((T)M_PI * (b - 2 * REAL_FUNCTION(rint)(b / 2))) / ((T)M_PI * b)) /
                  b));

static const Primitive sinc_op;

/* The same series, of ops. Each step has temporaries of its own. */
static Variable *slope_near_zero(Backward *b, Variable *x) {
    Variable *z = scaled(b, times(b, x, x), M_PI * M_PI),
             *series = variable_from_number(real_scalar(1));
    for (int k = 5; series && k > 0; k--) {
        Backward step = {0};
        Variable *term = scaled(&step, times(&step, z, series), -1.0 / (2 * k * (2 * k + 3)));
        Py_SETREF(series, variable_ref(shifted(&step, term, 1)));
        release_temporaries(&step);
    }
    return times(b, scaled(b, x, -M_PI * M_PI / 3), temp(b, series));
}

static Variable *slope_far_out(Variable *x) {
    Backward own = {0}, *b = &own;
    Variable *turns = !x || dtype_is_complex(x->dtype) ? x : with_number(b, &fmod_op, x, 2);
    Variable *wave = function_of(b, &cos_op, scaled(b, turns, M_PI));
    Variable *slope = op_div(minus(b, wave, function_of(b, &sinc_op, x)), x);
    release_temporaries(b);
    return slope;
}

/* Neither formula sees the other's elements, which could give it an infinite gradient. */
static Variable *sinc_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &sinc_gradient_kernel, SLOT_A);
    Variable *x = b->saved[SLOT_A];
    Variable *is_near = with_number(b, &lt_op, function_of(b, &abs_op, x), 0.08);
    Variable *near = slope_near_zero(b, temp(b, op_where(is_near, x, constant(b, 0))));
    Variable *far = temp(b, slope_far_out(temp(b, op_where(is_near, constant(b, 1), x))));
    return op_mul(b->grad, temp(b, op_where(is_near, near, far)));
}

static FLOAT_FUNCTION(sinc, "SincBackward0", USES_A);

const OpDefinition sinc_ops[] = {
    UNARY("sinc", &sinc_op, "sin(pi * x) / (pi * x) for each element x, and 1 at 0."),
    {0},
};
