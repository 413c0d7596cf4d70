#include "interop/numpy_fft.h"

#include "interop/python_module.h"

/* The start of a ufunc object, which is part of NumPy's binary interface. */
typedef struct {
    PyObject_HEAD
    int input_count, output_count, operand_count, identity;
    void (**loops)(char **, const intptr_t *, const intptr_t *, void *);
    void *const *contexts;
    int loop_count;
} UfuncHead;

static int64_t input_size(const FourierJob *job, DType dtype) {
    return dtype_size(dtype) * (job->transform == RFFT_EVEN || job->transform == RFFT_ODD ? 1 : 2);
}

static int64_t output_size(const FourierJob *job, DType dtype) {
    return dtype_size(dtype) * (job->transform == IRFFT ? 1 : 2);
}

/* A loop that fails takes the GIL and raises. A tape can act only on an outcome. */
static bool forget_exception(void) {
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool has_failed = PyErr_Occurred();
    if (has_failed)
        PyErr_Clear();
    PyGILState_Release(state);
    return has_failed;
}

static int64_t run_loop(DType dtype, void *context) {
    const FourierJob *job = context;
    const intptr_t in_step = job->inner * input_size(job, dtype), in_all = job->in_length * in_step;
    const intptr_t out_step = job->inner * output_size(job, dtype);
    const intptr_t out_all = job->out_length * out_step;
    const bool is_last = job->inner == 1; /* then one call does all the signals */
    const intptr_t sizes[] = {is_last ? job->outer : job->inner, job->in_length, job->out_length};
    const intptr_t steps[] = {is_last ? in_all : input_size(job, dtype), 0,
                              is_last ? out_all : output_size(job, dtype), in_step, out_step};
    const float single = (float)job->scale;
    char *scale = BY_FLOAT(dtype, (char *)&single, (char *)&job->scale);
    for (int64_t i = 0; i < (is_last ? 1 : job->outer); i++)
        job->loop.run((char *[]){(char *)job->in + i * in_all, scale, job->out + i * out_all},
                      sizes, steps, job->loop.context);
    return forget_exception();
}

Kernel kernel_fourier = {"fourier", run_loop, .job_size = sizeof(FourierJob)};

/* The input is copied before any Python code runs, and nobody else has seen the output. */
static int64_t call_numpy(DType dtype, void *context) {
    static LazyImport transform = {.module = "varlib._core.fft", .name = "transform"};
    const FourierJob *job = context;
    const int64_t signals = job->outer * job->inner;
    const int64_t nbytes = signals * job->out_length * output_size(job, dtype);
    PyObject *in =
        PyBytes_FromStringAndSize(job->in, signals * job->in_length * input_size(job, dtype));
    PyObject *out =
        in ? lazy_call(&transform, "(iOsLLLd)", (int)job->transform, in, dtype_name(dtype),
                       (long long)job->outer, (long long)job->inner, (long long)job->n, job->scale)
           : NULL;
    const bool ok = out && ((PyBytes_Check(out) && PyBytes_GET_SIZE(out) == nbytes) ||
                            fail(PyExc_SystemError, "numpy.fft gave a result of another size"));
    if (ok)
        memcpy(job->out, PyBytes_AS_STRING(out), nbytes);
    Py_XDECREF(in);
    Py_XDECREF(out);
    return ok ? 0 : KERNEL_FAILED;
}

/* Leaves the loop empty if NumPy has none. */
static bool find_loop(Transform transform, DType dtype, FourierLoop *loop) {
    static LazyImport find = {.module = "varlib._core.fft", .name = "find_loop"};
    PyObject *found = lazy_call(&find, "(is)", (int)transform, dtype_name(dtype)), *object;
    int index;
    const bool ok = found && (found == Py_None || PyArg_ParseTuple(found, "Oi", &object, &index));
    if (ok && found != Py_None && strcmp(Py_TYPE(object)->tp_name, "numpy.ufunc") == 0) {
        const UfuncHead *ufunc = (const UfuncHead *)object;
        if (ufunc->operand_count == 3 && ufunc->loops && index >= 0 && index < ufunc->loop_count)
            *loop =
                (FourierLoop){ufunc->loops[index], ufunc->contexts ? ufunc->contexts[index] : NULL};
    }
    Py_XDECREF(found);
    return ok;
}

const Kernel *choose_fourier_kernel(FourierJob *job, DType dtype) {
    static const Kernel in_python = {"numpy_fft", call_numpy};
    static FourierLoop loops[2][TRANSFORM_COUNT];
    static bool has_looked[2][TRANSFORM_COUNT];
    const int precision = BY_FLOAT(dtype, 0, 1);
    FourierLoop *loop = &loops[precision][job->transform];
    if (!has_looked[precision][job->transform] && !find_loop(job->transform, dtype, loop))
        return NULL;
    has_looked[precision][job->transform] = true;
    job->loop = *loop;
    return loop->run ? &kernel_fourier : &in_python;
}
