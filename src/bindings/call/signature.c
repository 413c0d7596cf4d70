#include "bindings/call/signature.h"

static const struct {
    const char *notation, *description;
} types[TYPE_COUNT] = {
    [TYPE_TENSOR] = {"Tensor", "a Variable"},
    [TYPE_OPERAND] = {"Operand", "a Variable or a number"},
    [TYPE_TENSORS] = {"Tensors", "a list or tuple of Variables"},
    [TYPE_NUMBER] = {"Number", "a real number"},
    [TYPE_ANY_NUMBER] = {"AnyNumber", "a number"},
    [TYPE_INT] = {"int", "an int"},
    [TYPE_FLOAT] = {"float", "a float"},
    [TYPE_BOOL] = {"bool", "a bool"},
    [TYPE_FLAG] = {"Flag", "true or false"},
    [TYPE_STR] = {"str", "a str"},
    [TYPE_INTS] = {"Ints", "an int or a tuple of ints"},
    [TYPE_SIZES] = {"Sizes", "a tuple of ints"},
    [TYPE_DTYPE] = {"dtype", "a varlib.dtype"},
    [TYPE_DEVICE] = {"Device", "a str, an int or a varlib.device"},
    [TYPE_GENERATOR] = {"Generator", "a varlib.Generator"},
    [TYPE_MEMORY_FORMAT] = {"memory_format", "a varlib.memory_format"},
    [TYPE_LAYOUT] = {"layout", "varlib.strided"},
    [TYPE_OBJECT] = {"object", "any object"},
};

const char *type_description(ParameterType type) {
    return types[type].description;
}

static PyObject *interned(const char *text, size_t length) {
    PyObject *string = PyUnicode_FromStringAndSize(text, length);
    if (string)
        PyUnicode_InternInPlace(&string);
    return string;
}

PyObject *definition_name(const OpDefinition *definition) {
    return interned(definition->signature, strcspn(definition->signature, "("));
}

/* Moves past `word` if the text goes on with it. */
static bool skip(const char **text, const char *word) {
    bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

static bool parse_type(const char **text, Parameter *parameter) {
    size_t length = strcspn(*text, " ,)");
    for (ParameterType type = 0; type < TYPE_COUNT; type++) {
        if (strlen(types[type].notation) == length && skip(text, types[type].notation)) {
            parameter->type = type;
            parameter->allows_none = skip(text, " | None");
            return true;
        }
    }
    return false;
}

static bool parse_quoted(const char **text, const char **result) {
    if (!skip(text, "'"))
        return false;
    size_t length = strcspn(*text, "'");
    PyObject *kept = interned(*text, length); /* for as long as the signature */
    *text += length;
    return kept && (*result = PyUnicode_AsUTF8(kept)) && skip(text, "'");
}

static bool parse_default(const char **text, Parameter *parameter, Argument *value) {
    if (skip(text, "None"))
        return value->is_none = parameter->allows_none;
    if (parameter->type == TYPE_BOOL || parameter->type == TYPE_FLAG)
        return (value->flag = skip(text, "True")) || skip(text, "False");
    if (parameter->type == TYPE_STR)
        return parse_quoted(text, &value->text);
    char *end;
    double real = PyOS_string_to_double(*text, &end, NULL);
    bool is_integer = strspn(*text, "-0123456789") == (size_t)(end - *text);
    *text = end;
    if (parameter->type == TYPE_INT)
        value->integer = (int64_t)real;
    else if (parameter->type == TYPE_FLOAT)
        value->real = real;
    else if (parameter->type == TYPE_NUMBER || parameter->type == TYPE_ANY_NUMBER)
        value->number = is_integer ? integer_scalar((int64_t)real) : real_scalar(real);
    else if (parameter->type == TYPE_INTS)
        value->ints = (Ints){1, &parameter->default_item};
    else
        return false;
    parameter->default_item = (int64_t)(is_integer ? real : 0);
    return !PyErr_Occurred();
}

static bool parse_parameter(const char **text, Signature *signature, int index) {
    Parameter *parameter = &signature->parameters[index];
    size_t length = strcspn(*text, ":");
    parameter->name = interned(*text, length);
    *text += length;
    if (!parameter->name || !skip(text, ": ") || !parse_type(text, parameter))
        return false;
    if (skip(text, " = "))
        return parse_default(text, parameter, &signature->defaults[index]);
    signature->required |= 1u << index;
    return true;
}

static bool takes_variable(const Parameter *parameter) {
    return parameter->type == TYPE_TENSOR || parameter->type == TYPE_OPERAND;
}

static bool parse_parameters(const char *text, Signature *signature) {
    bool keywords_only = false;
    while (!skip(&text, ")")) {
        keywords_only |= skip(&text, "*, ");
        bool is_variadic = skip(&text, "*");
        if (signature->count == MAX_PARAMETERS ||
            !parse_parameter(&text, signature, signature->count++))
            return false;
        const bool takes_tensor = takes_variable(&signature->parameters[signature->count - 1]);
        if (!keywords_only && takes_tensor &&
            signature->leading_tensors == signature->positional_count)
            signature->leading_tensors++;
        signature->positional_count += !keywords_only;
        signature->is_variadic |= is_variadic;
        keywords_only |= is_variadic;
        skip(&text, ", ");
    }
    return true;
}

Signature *signature_parse(const OpDefinition *definition) {
    size_t most_parameters = 1; /* a malformed one is begun before its colon is missed */
    for (const char *c = definition->signature; *c; c++)
        most_parameters += *c == ':';
    Signature *signature = calloc(1, sizeof(Signature) + most_parameters * sizeof(Parameter));
    if (!signature)
        return (Signature *)PyErr_NoMemory();
    signature->definition = definition;
    const char *opening = strchr(definition->signature, '(');
    if (opening && parse_parameters(opening + 1, signature))
        return signature;
    free(signature);
    return fail(PyExc_ValueError, "cannot parse the signature %s", definition->signature);
}
