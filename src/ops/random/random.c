/* Random numbers from one distribution for the whole result: the factories and in-place fills. */
#include "ops/random/random.h"

#include "dispatch/record.h"
#include "ops/common/in_place.h"

/* Checking a distribution's parameters against the dtype that it is to fill. */

static bool require(bool holds, const char *expectation, double value) {
    return holds ||
           fail(PyExc_RuntimeError, "expected %s, but got %s", expectation, real_text(value).text);
}

static bool check_uniform(const Distribution *d, DType dtype) {
    double limit = dtype_table[dtype].largest;
    return require(fabs(d->low) <= limit, "a lower bound that the dtype can hold", d->low) &&
           require(fabs(d->high) <= limit, "an upper bound that the dtype can hold", d->high) &&
           require(d->low <= d->high, "an upper bound no less than the lower", d->high) &&
           require(d->high - d->low <= limit, "a width that the dtype can hold", d->high - d->low);
}

static bool check_integers(int64_t first, int64_t last, DType dtype) {
    return (dtype_table[dtype].first_integer <= first && first <= last &&
            last <= dtype_table[dtype].last_integer) ||
           fail(PyExc_RuntimeError, "%s cannot hold every integer from %lld to %lld",
                dtype_name(dtype), (long long)first, (long long)last);
}

static bool check_distribution(const Distribution *d, DType dtype) {
    bool needs_order = d->kind == DRAW_GEOMETRIC || d->kind == DRAW_PERMUTATION;
    bool suits_complex = d->kind == DRAW_UNIFORM || d->kind == DRAW_NORMAL;
    if (dtype_is_complex(dtype) ? !suits_complex
                                : (is_continuous(d->kind) && !dtype_is_floating(dtype)) ||
                                      (needs_order && dtype == DTYPE_BOOL))
        return fail_unsupported_dtype(dtype);
    switch (d->kind) {
    case DRAW_UNIFORM:
        return check_uniform(d, dtype);
    case DRAW_NORMAL:
        return require(d->scale >= 0, "std >= 0", d->scale);
    case DRAW_LOG_NORMAL:
        return require(d->scale > 0, "std > 0", d->scale);
    case DRAW_CAUCHY:
        return require(d->scale > 0, "sigma > 0", d->scale);
    case DRAW_EXPONENTIAL:
        return require(d->rate > 0, "lambd > 0", d->rate);
    case DRAW_GEOMETRIC:
        return require(0 < d->probability && d->probability < 1, "0 < p < 1", d->probability);
    case DRAW_BERNOULLI:
        return require(0 <= d->probability && d->probability <= 1, "0 <= p <= 1", d->probability);
    case DRAW_PERMUTATION:
        return check_integers(d->first, d->last, dtype);
    default:
        return true; /* a range of integers is checked as it is made */
    }
}

/* Ranges of integers. */

static double stored_as(DType dtype, int64_t integer) {
    Element element;
    scalar_store(&element, dtype, integer_scalar(integer));
    return scalar_as_real(scalar_load(&element, dtype));
}

/* The neighbour of a large x, towards an infinity. */
static int64_t next_float(DType dtype, double x, double direction) {
    const double gap = ldexp(dtype_table[dtype].epsilon, ilogb(nextafter(x, direction)));
    return truncate_to_integer(x + copysign(gap, direction));
}

/* Draws from a range too wide for a float dtype are rounded. An end that rounding would cross moves
 * inwards, by PyTorch's rule, since the size of the range decides every draw. */
static bool narrow_for_floats(int64_t *first, int64_t *last, DType dtype) {
    if (dtype_table[dtype].first_integer <= *first && *last <= dtype_table[dtype].last_integer)
        return true;
    if (fmax(-(double)*first, (double)*last) > dtype_table[dtype].largest)
        return check_integers(*first, *last, dtype);
    if (!warn(PyExc_UserWarning,
              "%s cannot hold every integer from %lld to %lld, so draws are rounded",
              dtype_name(dtype), (long long)*first, (long long)*last))
        return false;
    double lowest = stored_as(dtype, *first + 1), highest = stored_as(dtype, *last);
    if (lowest < 0x1p63 && (int64_t)lowest < *first)
        *first = next_float(dtype, lowest, INFINITY);
    bool wraps = (highest >= 0x1p63 || (int64_t)highest > *last) &&
                 __builtin_sub_overflow(next_float(dtype, highest, -INFINITY), 1, last);
    return (!wraps && *first <= *last) ||
           fail(PyExc_RuntimeError, "%s holds no integer of that range", dtype_name(dtype));
}

/* The integers from `low` up to but not including `high`, or for None as far as the dtype goes. */
static bool integers_between(int64_t low, const Argument *high, DType dtype, Distribution *d) {
    *d = (Distribution){DRAW_INTEGERS, .first = low, .last = INT64_MAX, .takes_two_words = true};
    if (high->is_none && low == INT64_MIN && (dtype == DTYPE_INT64 || dtype_is_floating(dtype)))
        return true;
    d->last = high->is_none ? dtype_table[dtype].last_integer : high->integer - 1;
    if (!high->is_none && low >= high->integer)
        return fail(PyExc_RuntimeError, "there is no integer in [%lld, %lld)", (long long)low,
                    (long long)high->integer);
    if (dtype_is_floating(dtype) && low <= d->last ? !narrow_for_floats(&d->first, &d->last, dtype)
                                                   : !check_integers(low, d->last, dtype))
        return false;
    d->takes_two_words = (uint64_t)d->last - d->first >= (1 << 28) - 1;
    return true;
}

/* Drawing. */

/* `layout` is the Variable that the draws are meant for if that is not contiguous, or else NULL. */
static Variable *random_leaf(Distribution *d, Shape shape, Options options, const Variable *layout,
                             const Argument *generator) {
    int64_t strides[MAX_DIMS];
    if (!check_distribution(d, options.dtype))
        return NULL;
    d->is_strided = layout;
    return drawn(new_leaf(options, shape, strides_in_order_of(layout, shape, strides)), d,
                 generator);
}

/* `keywords` are GENERATOR and OPTIONS. */
static Variable *random_sized(const Call *call, Distribution *d, Shape shape, DType dtype,
                              const Argument *keywords) {
    return random_leaf(d, shape, read_options(keywords + 1, dtype, DEVICE_CPU),
                       strided_out(call, shape), keywords);
}

/* `keywords` are GENERATOR and LIKE_OPTIONS. */
static Variable *random_like(Distribution *d, const Variable *model, const Argument *keywords) {
    int64_t strides[MAX_DIMS];
    Options options = read_like_options(keywords + 1, model, strides);
    if (!check_distribution(d, options.dtype))
        return NULL;
    d->is_strided = !strides_are_contiguous(shape_of(model), strides);
    return drawn(new_leaf(options, shape_of(model), strides), d, keywords);
}

static Variable *random_in_place(Distribution *d, Variable *target, const Argument *generator) {
    bool recording = should_record(&target, 1);
    if (!check_distribution(d, target->dtype) || !check_in_place(target, recording))
        return NULL;
    d->is_strided = !(target->flags & IS_CONTIGUOUS);
    if (recording || d->is_strided || target->storage->shared || is_batched(target) ||
        has_tangent(target)) {
        int64_t strides[MAX_DIMS];
        Variable *fresh = variable_new(target->dtype, target->device, shape_of(target),
                                       strides_in_order_of(target, shape_of(target), strides));
        return assigned(target, drawn(fresh, d, generator));
    }
    GenerateJob job = {.count = target->numel,
                       .series = {SERIES_RANDOM, .distribution = *d,
                                  .random = stream_of(generator, target->device)}};
    if (!launch(&(Launch){&kernel_generate, target->device, target->dtype, &job,
                          ACCESSES(updates(target, &job.out))}))
        return NULL;
    bump_version(target);
    return variable_ref(target);
}

/* Factories. The detail of rand, randn and their _like forms is the Distribution. */

static const Distribution standard_uniform = {DRAW_UNIFORM, .low = 0, .high = 1};
static const Distribution standard_normal = {DRAW_NORMAL, .location = 0, .scale = 1};

static void *call_standard(const Call *call) {
    Distribution d = *(const Distribution *)call->detail;
    return random_sized(call, &d, ints_as_shape(call->args[0].ints), default_dtype, call->args + 1);
}

static void *call_standard_like(const Call *call) {
    Distribution d = *(const Distribution *)call->detail;
    return random_like(&d, call->args[0].tensor, call->args + 1);
}

static void *call_normal(const Call *call) {
    Distribution d = {DRAW_NORMAL, .location = call->args[0].real, .scale = call->args[1].real};
    return random_sized(call, &d, ints_as_shape(call->args[2].ints), default_dtype, call->args + 3);
}

/* The detail of the overloads that take a lower bound before the upper. */
static const bool has_low = true;

static void *call_randint(const Call *call) {
    const Argument *high = call->args + (call->detail ? 1 : 0), *keywords = high + 2;
    DType dtype = read_options(keywords + 1, DTYPE_INT64, DEVICE_CPU).dtype;
    Distribution d;
    if (!integers_between(call->detail ? high[-1].integer : 0, high, dtype, &d))
        return NULL;
    return random_sized(call, &d, ints_as_shape(high[1].ints), dtype, keywords);
}

static void *call_randint_like(const Call *call) {
    const Argument *high = call->args + (call->detail ? 2 : 1), *keywords = high + 1;
    const Variable *model = call->args[0].tensor;
    DType dtype = read_options(keywords + 2, model->dtype, model->device).dtype;
    Distribution d;
    if (!integers_between(call->detail ? high[-1].integer : 0, high, dtype, &d))
        return NULL;
    return random_like(&d, model, keywords);
}

static void *call_randperm(const Call *call) {
    int64_t count = call->args[0].integer;
    Distribution d = {DRAW_PERMUTATION, .first = 0, .last = count > 0 ? count - 1 : 0};
    return random_sized(call, &d, (Shape){1, &count}, DTYPE_INT64, call->args + 1);
}

/* In place. Where several share a function, the detail is the DistributionKind. */

static void *call_uniform_(const Call *call) {
    Distribution d = {DRAW_UNIFORM, .low = call->args[1].real, .high = call->args[2].real};
    return random_in_place(&d, call->args[0].tensor, &call->args[3]);
}

static void *call_location_scale_(const Call *call) {
    Distribution d = {*(const DistributionKind *)call->detail, .location = call->args[1].real,
                      .scale = call->args[2].real};
    return random_in_place(&d, call->args[0].tensor, &call->args[3]);
}

static void *call_exponential_(const Call *call) {
    Distribution d = {DRAW_EXPONENTIAL, .rate = call->args[1].real};
    return random_in_place(&d, call->args[0].tensor, &call->args[2]);
}

static void *call_trials_(const Call *call) {
    Distribution d = {*(const DistributionKind *)call->detail, .probability = call->args[1].real};
    return random_in_place(&d, call->args[0].tensor, &call->args[2]);
}

static void *call_random_(const Call *call) {
    Variable *target = call->args[0].tensor;
    const Argument *high = call->args + (call->detail ? 2 : 1);
    Distribution d;
    if (!integers_between(call->detail ? high[-1].integer : 0, high, target->dtype, &d))
        return NULL;
    if (!call->detail && high->is_none) /* with no bounds at all, the dtype's width decides */
        d.takes_two_words = dtype_size(target->dtype) == 8;
    return random_in_place(&d, target, high + 1);
}

/* x.bernoulli(p), where x gives only the shape, dtype and device. */
static void *call_bernoulli(const Call *call) {
    const Variable *x = call->args[0].tensor;
    Distribution d = {DRAW_BERNOULLI, .probability = call->args[1].real};
    return random_leaf(&d, shape_of(x),
                       (Options){.dtype = dtype_of_bits(call, x), .device = x->device},
                       strided_out(call, shape_of(x)), &call->args[2]);
}

#define KIND(kind) (&(const DistributionKind){kind})
#define FILL(name, parameters, doc, call, detail)                                               \
    {name "(input: Tensor, " parameters ", *, " GENERATOR ") -> Tensor", doc, METHOD | MUTATES, \
     call, detail}

const OpDefinition random_ops[] = {
    {"rand(*size: Ints, " GENERATOR ", " OPTIONS, "Random numbers, uniform on [0, 1).",
     FUNCTION | OUT, call_standard, &standard_uniform},
    {"randn(*size: Ints, " GENERATOR ", " OPTIONS,
     "Random numbers from the standard normal distribution.", FUNCTION | OUT, call_standard,
     &standard_normal},
    {"normal(mean: float, std: float, size: Sizes, *, " GENERATOR ", " OPTIONS, NULL,
     FUNCTION | OUT, call_normal},
    {"randint(high: int, size: Sizes, *, " GENERATOR ", " OPTIONS,
     "Random integers from low, or 0, up to but not including high.", FUNCTION | OUT, call_randint},
    {"randint(low: int, high: int, size: Sizes, *, " GENERATOR ", " OPTIONS, NULL, FUNCTION | OUT,
     call_randint, &has_low},
    {"randperm(n: int, *, " GENERATOR ", " OPTIONS, "The integers below n, in a random order.",
     FUNCTION | OUT, call_randperm},
    {"rand_like(input: Tensor, *, " GENERATOR ", " LIKE_OPTIONS,
     "rand, with input's shape, dtype and device.", FUNCTION, call_standard_like,
     &standard_uniform},
    {"randn_like(input: Tensor, *, " GENERATOR ", " LIKE_OPTIONS,
     "randn, with input's shape, dtype and device.", FUNCTION, call_standard_like,
     &standard_normal},
    {"randint_like(input: Tensor, high: int, *, " GENERATOR ", " LIKE_OPTIONS,
     "randint, with input's shape, dtype and device.", FUNCTION, call_randint_like},
    {"randint_like(input: Tensor, low: int, high: int, *, " GENERATOR ", " LIKE_OPTIONS, NULL,
     FUNCTION, call_randint_like, &has_low},
    {"bernoulli(input: Tensor, p: float, *, " GENERATOR ") -> Tensor", NULL, WITH_OUT,
     call_bernoulli},
    FILL("uniform_", "from: float = 0, to: float = 1", "Fills with numbers uniform on [from, to).",
         call_uniform_, NULL),
    FILL("normal_", "mean: float = 0, std: float = 1", "Fills from a normal distribution.",
         call_location_scale_, KIND(DRAW_NORMAL)),
    FILL("log_normal_", "mean: float = 1, std: float = 2",
         "Fills with numbers whose logarithms are normal, with this mean and deviation.",
         call_location_scale_, KIND(DRAW_LOG_NORMAL)),
    FILL("cauchy_", "median: float = 0, sigma: float = 1", "Fills from a Cauchy distribution.",
         call_location_scale_, KIND(DRAW_CAUCHY)),
    FILL("exponential_", "lambd: float = 1",
         "Fills from the exponential distribution whose rate is lambd.", call_exponential_, NULL),
    FILL("geometric_", "p: float",
         "Fills with counts of the trials up to and including a success, whose probability is p.",
         call_trials_, KIND(DRAW_GEOMETRIC)),
    FILL("bernoulli_", "p: float = 0.5", NULL, call_trials_, KIND(DRAW_BERNOULLI)),
    FILL("random_", "to: int | None = None",
         "Fills with integers in [from, to). By default they go from 0 as far as the dtype holds "
         "every integer.",
         call_random_, NULL),
    FILL("random_", "from: int, to: int | None", NULL, call_random_, &has_low),
    {0},
};
