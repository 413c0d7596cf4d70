/* Choosing allocators from Python, and making them from a user's functions. Allocators travel
 * through Python as capsules. */
#include "bindings/slots.h"

#include "allocators/caching.h"
#include "allocators/pluggable.h"
#include "allocators/selection.h"
#include "cuda/allocators.h"

/* What a user may choose from: an Allocator for the CPU, or a CudaAllocatorKind. */
typedef struct {
    const char *capsule_name, *description;
    void *(*find_builtin)(const char *name); /* NULL if there is none, and on failure */
} Choices;

static PyObject *as_capsule(const Choices *choices, void *choice) {
    return choice ? PyCapsule_New(choice, choices->capsule_name, NULL) : Py_NewRef(Py_None);
}

/* From a capsule, or the name of a built-in allocator. */
static void *read_choice(const Choices *choices, PyObject *object) {
    if (PyCapsule_IsValid(object, choices->capsule_name))
        return PyCapsule_GetPointer(object, choices->capsule_name);
    const char *name = PyUnicode_Check(object) ? PyUnicode_AsUTF8(object) : NULL;
    void *builtin = name ? choices->find_builtin(name) : NULL;
    if (builtin || (name && PyErr_Occurred()))
        return builtin;
    return fail(name ? PyExc_ValueError : PyExc_TypeError, "expected %s, not %R",
                choices->description, object);
}

/* The CPU. */

static void *find_for_cpu(const char *name) {
    return strcmp(name, "pinned") == 0 ? pinned_allocator() : builtin_cpu_allocator(name);
}

static const Choices for_cpu = {"varlib.Allocator",
                                "'caching', 'aligned', 'guarded', 'pinned' or a PluggableAllocator",
                                find_for_cpu};

/* Never freed, and nor is `keeper`, so a block can always return to it. */
typedef struct UserAllocator {
    Allocator allocator;
    UserFunctions functions;
    PyObject *keeper; /* whatever keeps the functions callable */
    struct UserAllocator *older;
} UserAllocator;

/* Lists them all, so that a leak checker can tell that they are kept on purpose. */
static UserAllocator *volatile newest_user_allocator;

/* The functions may be Python callbacks, which could make Variables of their own. */
static _Thread_local bool inside_user_allocate;

static bool user_allocate(Allocator *self, Allocation *allocation) {
    if (PyErr_Occurred())
        return false;
    if (inside_user_allocate || Py_IsFinalizing()) {
        allocation->owner = &caching_allocator;
        return caching_allocator.allocate(&caching_allocator, allocation);
    }
    inside_user_allocate = true;
    PluggableOutcome outcome = pluggable_allocate(&((UserAllocator *)self)->functions, allocation);
    inside_user_allocate = false;
    if (outcome == PLUGGABLE_MISALIGNED)
        fail(PyExc_RuntimeError,
             "the pluggable allocator gave %zu bytes that are not aligned to %d",
             allocation->nbytes, PLUGGABLE_ALIGNMENT);
    return outcome == PLUGGABLE_DONE;
}

static void user_release(Allocator *self, const Allocation *allocation) {
    if (Py_IsFinalizing()) /* a callback's module may be half gone, and the process soon is */
        return;
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    pluggable_release(&((UserAllocator *)self)->functions, allocation);
    PyErr_Restore(type, exception, traceback);
}

static void *call_user_allocator(const Call *call) {
    UserAllocator *user = PyMem_RawMalloc(sizeof(UserAllocator));
    if (!user)
        return PyErr_NoMemory();
    *user = (UserAllocator){
        .allocator = {.name = "pluggable",
                      .device = DEVICE_CPU,
                      .allocate = user_allocate,
                      .release = user_release,
                      .copy_data = allocator_copy_host_data},
        .functions = {(void *(*)(size_t))call->args[0].integer,
                      (void (*)(void *, size_t))call->args[1].integer},
        .keeper = Py_NewRef(call->args[2].object),
        .older = newest_user_allocator,
    };
    newest_user_allocator = user;
    return as_capsule(&for_cpu, &user->allocator);
}

static void *call_set_allocator(const Call *call) {
    Allocator *allocator = read_choice(&for_cpu, call->args[0].object);
    if (!allocator)
        return name_error("set_allocator");
    select_process_allocator(allocator);
    Py_RETURN_NONE;
}

static void *call_swap_thread_allocator(const Call *call) {
    Allocator *allocator = NULL;
    if (!call->args[0].is_none && !(allocator = read_choice(&for_cpu, call->args[0].object)))
        return name_error("use_allocator");
    Allocator *previous = select_thread_allocator(allocator);
    PyObject *capsule = as_capsule(&for_cpu, previous);
    if (!capsule)
        select_thread_allocator(previous);
    return capsule;
}

static void *call_allocator_name(const Call *Py_UNUSED(call)) {
    return PyUnicode_FromString(selected_cpu_allocator()->name);
}

/* CUDA devices. */

static void *find_for_cuda(const char *name) {
    return cuda_builtin_kind(name);
}

static const Choices for_cuda = {
    "varlib.cuda.Allocator",
    "'caching', 'uncached', 'stream_ordered' or a varlib.cuda.PluggableAllocator", find_for_cuda};

static void *call_cuda_user_allocator(const Call *call) {
    CudaAllocatorKind *kind = cuda_pluggable_kind(
        (CudaUserFunctions){(void *)call->args[0].integer, (void *)call->args[1].integer});
    if (!kind)
        return NULL;
    Py_INCREF(call->args[2].object); /* for good, so that a block can always return */
    return as_capsule(&for_cuda, kind);
}

static void *call_cuda_set_allocator(const Call *call) {
    CudaAllocatorKind *kind = read_choice(&for_cuda, call->args[0].object);
    if (!kind)
        return name_error("set_allocator");
    cuda_process_kind = kind;
    Py_RETURN_NONE;
}

static void *call_cuda_swap_thread_allocator(const Call *call) {
    CudaAllocatorKind *kind = NULL;
    if (!call->args[0].is_none && !(kind = read_choice(&for_cuda, call->args[0].object)))
        return name_error("use_allocator");
    PyObject *previous = as_capsule(&for_cuda, cuda_thread_kind);
    if (previous)
        cuda_thread_kind = kind;
    return previous;
}

static void *call_cuda_allocator_name(const Call *Py_UNUSED(call)) {
    cuda_allocator_kinds();
    const CudaAllocatorKind *kind = cuda_thread_kind ? cuda_thread_kind : cuda_process_kind;
    return PyUnicode_FromString(kind->on[0].allocator.name);
}

const OpDefinition allocator_ops[] = {
    {"_user_allocator(allocate: int, free: int, keeper: object) -> Any",
     "An allocator over the functions at two addresses, which `keeper` keeps valid.", FUNCTION,
     call_user_allocator},
    {"_set_allocator(allocator: object) -> None", "Sets the process's CPU allocator.", FUNCTION,
     call_set_allocator},
    {"_swap_thread_allocator(allocator: object | None) -> Any",
     "Sets this thread's CPU allocator, and returns its previous one or None.", FUNCTION,
     call_swap_thread_allocator},
    {"_allocator_name() -> str", "The name of the CPU allocator that this thread uses.", FUNCTION,
     call_allocator_name},
    {"_cuda_user_allocator(allocate: int, free: int, keeper: object) -> Any",
     "An allocator over the functions at two addresses, which `keeper` keeps valid.", FUNCTION,
     call_cuda_user_allocator},
    {"_cuda_set_allocator(allocator: object) -> None", "Sets the process's CUDA allocator.",
     FUNCTION, call_cuda_set_allocator},
    {"_cuda_swap_thread_allocator(allocator: object | None) -> Any",
     "Sets this thread's CUDA allocator, and returns its previous one or None.", FUNCTION,
     call_cuda_swap_thread_allocator},
    {"_cuda_allocator_name() -> str", "The name of the CUDA allocator that this thread uses.",
     FUNCTION, call_cuda_allocator_name},
    {0},
};
