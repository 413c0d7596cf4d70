/* Settings of the whole process, and the environment variables that give them first values. */
#include "bindings/slots.h"

#include "allocators/selection.h"
#include "kernels/cpu/cpu_target.h"
#include "kernels/cpu/parallel.h"
#include "variable/dtype_object.h"
#include "variable/pool.h"

static void *call_set_default_dtype(const Call *call) {
    DType dtype = call->args[0].dtype;
    if (!dtype_is_floating(dtype))
        return fail(PyExc_TypeError, "the default must be a floating point dtype, not %s",
                    dtype_name(dtype));
    default_dtype = dtype;
    Py_RETURN_NONE;
}

static void *call_manual_seed(const Call *call) {
    PyObject *seed = PyNumber_Long(call->args[0].object);
    if (seed)
        Py_SETREF(seed, generator_manual_seed(default_generators[DEVICE_CPU], seed));
    if (seed)
        generators_follow_cpu_seed();
    return seed;
}

static void *call_seed(const Call *Py_UNUSED(call)) {
    PyObject *seed = generator_seed(default_generators[DEVICE_CPU], NULL);
    if (seed)
        generators_follow_cpu_seed();
    return seed;
}

static void *call_initial_seed(const Call *Py_UNUSED(call)) {
    return generator_initial_seed(default_generators[DEVICE_CPU], NULL);
}

static void *call_get_rng_state(const Call *Py_UNUSED(call)) {
    return generator_get_state(default_generators[DEVICE_CPU], NULL);
}

static void *call_set_rng_state(const Call *call) {
    return generator_restore(default_generators[DEVICE_CPU], call->args[0].object)
               ? Py_NewRef(Py_None)
               : NULL;
}

static void *call_cpu_targets(const Call *Py_UNUSED(call)) {
    PyObject *names = PyTuple_New(0);
    for (CpuTarget target = 0; names && target < TARGET_COUNT; target++) {
        if (!cpu_target_is_usable(target))
            continue;
        PyObject *next = Py_BuildValue("(s)", cpu_target_name(target));
        Py_SETREF(names, next ? PySequence_Concat(names, next) : NULL);
        Py_XDECREF(next);
    }
    return names;
}

static void *call_cpu_target(const Call *Py_UNUSED(call)) {
    return PyUnicode_FromString(cpu_target_name(cpu_target));
}

static void *call_set_cpu_target(const Call *call) {
    const char *previous = cpu_target_name(cpu_target);
    if (!cpu_target_select(call->args[0].text))
        return fail(PyExc_ValueError, "this CPU has no target '%s'", call->args[0].text);
    return PyUnicode_FromString(previous);
}

static void *call_get_num_threads(const Call *Py_UNUSED(call)) {
    return PyLong_FromLong(parallel_thread_limit());
}

static void *call_set_thread_limit(const Call *call) {
    int64_t count = call->args[0].integer;
    if (count < 1 || count > INT_MAX)
        return fail(PyExc_RuntimeError, "expected a positive int, not %lld", (long long)count);
    parallel_set_thread_limit((int)count);
    Py_RETURN_NONE;
}

const OpDefinition settings_ops[] = {
    {"get_num_threads() -> int", "The most threads that an op uses.", FUNCTION,
     call_get_num_threads},
    {"_set_thread_limit(count: int) -> None", "Limits the threads of varlib's own kernels.",
     FUNCTION, call_set_thread_limit},
    {"set_default_dtype(d: dtype) -> None", "Sets the dtype that Python floats become.", FUNCTION,
     call_set_default_dtype},
    {"manual_seed(seed: object) -> Generator",
     "Restarts every device's default generator from a seed, and returns the CPU's.", FUNCTION,
     call_manual_seed},
    {"seed() -> int",
     "Restarts every device's default generator from an unpredictable seed, and returns that.",
     FUNCTION, call_seed},
    {"initial_seed() -> int", "The seed that the CPU's default generator started from.", FUNCTION,
     call_initial_seed},
    {"get_rng_state() -> Tensor",
     "The place of the CPU's default generator in its stream, as bytes.", FUNCTION,
     call_get_rng_state},
    {"set_rng_state(new_state: object) -> None",
     "Takes the CPU's default generator to a place that get_rng_state gave.", FUNCTION,
     call_set_rng_state},
    {"_cpu_targets() -> tuple[str, ...]", "The sets of loops that this CPU can run, best last.",
     FUNCTION, call_cpu_targets},
    {"_cpu_target() -> str", "The set of loops in use.", FUNCTION, call_cpu_target},
    {"_set_cpu_target(name: str) -> str", "Selects a set of loops, and returns the previous one.",
     FUNCTION, call_set_cpu_target},
    {0},
};

/* NULL if it is unset or empty. */
static const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool fail_setting(const char *name, const char *expected) {
    PyErr_Format(PyExc_ValueError, "%s is '%s', but must be %s", name, getenv(name), expected);
    return false;
}

/* These belong to other libraries too, so a value that makes no sense here is passed over. OpenMP's
 * may be a list, whose first number is for the outermost loops. */
static void limit_threads_from_environment(void) {
    static const char *const names[] = {"VARLIB_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS",
                                        "OPENBLAS_NUM_THREADS"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *value = environment(names[i]);
        long count = value ? strtol(value, NULL, 10) : 0;
        if (count > 0) {
            parallel_set_thread_limit(count < MAX_THREADS ? (int)count : MAX_THREADS);
            return;
        }
    }
}

bool settings_from_environment(void) {
    limit_threads_from_environment();
    const char *pool = environment("VARLIB_OBJECT_POOL");
    if (pool && strcmp(pool, "0") != 0 && strcmp(pool, "1") != 0)
        return fail_setting("VARLIB_OBJECT_POOL", "0 or 1");
    pools_set_capacity(pool && *pool == '0' ? 0 : POOL_CAPACITY);

    const char *name = environment("VARLIB_ALLOCATOR");
    Allocator *allocator = builtin_cpu_allocator(name ? name : "caching");
    if (!allocator)
        return fail_setting("VARLIB_ALLOCATOR", "caching, aligned or guarded");
    select_process_allocator(allocator);

    if (!cpu_target_select(environment("VARLIB_CPU")))
        return fail_setting("VARLIB_CPU", "portable, or avx2 or avx512 on a CPU that has it");
    return true;
}
