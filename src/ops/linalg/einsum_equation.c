#include "ops/linalg/einsum_equation.h"

/* A symbol is a letter, A to Z and then a to z, or LETTERS + i for the dimension of "..." that has
 * i others to its right. */
#define LETTERS 52
#define ELLIPSIS (-1)

typedef struct {
    const char *text;
    Equation *equation;
    int label_count, widest_ellipsis;
    uint8_t label_plus_one[LETTERS + MAX_DIMS]; /* by symbol; 0 until it appears */
    LabelSet repeated;
} Parser;

/* What one operand's part of the equation says. */
typedef struct {
    int letter_count, count;
    int8_t symbols[MAX_DIMS + 1]; /* letters, and at most one ELLIPSIS */
} Word;

static bool ends_word(const char *text) {
    return text[0] == '\0' || text[0] == ',' || (text[0] == '-' && text[1] == '>');
}

static bool read_word(const Parser *parser, const char **cursor, Word *word) {
    word->letter_count = word->count = 0;
    for (; !ends_word(*cursor); ++*cursor) {
        char c = **cursor;
        if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
            if (word->letter_count++ == MAX_DIMS)
                return fail(PyExc_RuntimeError, "'%s' has too many subscripts", parser->text);
            word->symbols[word->count++] = (int8_t)(c >= 'a' ? c - 'a' + 26 : c - 'A');
        } else if (strncmp(*cursor, "...", 3) == 0 && word->count == word->letter_count) {
            word->symbols[word->count++] = ELLIPSIS;
            *cursor += 2;
        } else if (c != ' ') {
            return fail(PyExc_RuntimeError,
                        "subscripts are letters and at most one '...', but '%s' goes on with '%s'",
                        parser->text, *cursor);
        }
    }
    return true;
}

static char letter_of(int symbol) {
    return (char)(symbol < 26 ? 'A' + symbol : 'a' + symbol - 26);
}

/* Labels the next dimension of the operand. Sizes broadcast between operands, but not within one.
 */
static bool label_dimension(Parser *parser, int symbol, const Variable *x, Subscripts *subscripts) {
    int64_t size = x->sizes[subscripts->count], *sizes = parser->equation->sizes;
    int label = parser->label_plus_one[symbol] - 1;
    if (label >= 0) {
        parser->repeated |= single_label(label);
    } else if (parser->label_count < MAX_DIMS) {
        sizes[label = parser->label_count++] = size;
        parser->label_plus_one[symbol] = (uint8_t)(label + 1);
    } else {
        return fail(PyExc_RuntimeError, "'%s' has more than %d subscripts", parser->text, MAX_DIMS);
    }
    int64_t clash = size == 1 || sizes[label] == 1 ? size : sizes[label];
    for (int d = 0; d < subscripts->count; d++)
        if (subscripts->labels[d] == label && x->sizes[d] != size)
            clash = x->sizes[d];
    if (clash != size)
        return fail(PyExc_RuntimeError, "subscript %s of '%s' has both size %lld and size %lld",
                    symbol < LETTERS ? (char[]){letter_of(symbol), 0} : "...", parser->text,
                    (long long)clash, (long long)size);
    if (size != 1)
        sizes[label] = size;
    subscripts_append(subscripts, label);
    return true;
}

static bool label_operand(Parser *parser, const Word *word, const Variable *x,
                          Subscripts *subscripts) {
    int width = x->ndim - word->letter_count;
    if (width < 0 || (width > 0 && word->count == word->letter_count))
        return fail(PyExc_RuntimeError, "'%s' gives %d subscripts to an operand of shape %s",
                    parser->text, word->letter_count, SHAPE_TEXT(x));
    if (width > parser->widest_ellipsis)
        parser->widest_ellipsis = width;
    subscripts->count = subscripts->set = 0;
    for (int i = 0; i < word->count; i++) {
        bool is_letter = word->symbols[i] != ELLIPSIS;
        if (is_letter && !label_dimension(parser, word->symbols[i], x, subscripts))
            return false;
        for (int right = width - 1; !is_letter && right >= 0; right--)
            if (!label_dimension(parser, LETTERS + right, x, subscripts))
                return false;
    }
    return true;
}

static void output_ellipsis(const Parser *parser) {
    for (int right = parser->widest_ellipsis - 1; right >= 0; right--)
        subscripts_append(&parser->equation->output, parser->label_plus_one[LETTERS + right] - 1);
}

/* "...", and then in alphabetical order the letters that appear once. */
static void infer_output(const Parser *parser) {
    output_ellipsis(parser);
    for (int symbol = 0; symbol < LETTERS; symbol++) {
        int label = parser->label_plus_one[symbol] - 1;
        if (label >= 0 && !(parser->repeated & single_label(label)))
            subscripts_append(&parser->equation->output, label);
    }
}

static bool read_output(const Parser *parser, const char *cursor) {
    Subscripts *output = &parser->equation->output;
    Word word;
    if (!read_word(parser, &cursor, &word))
        return false;
    if (*cursor)
        return fail(PyExc_RuntimeError, "'%s' has more than one output", parser->text);
    for (int i = 0; i < word.count; i++) {
        if (word.symbols[i] == ELLIPSIS) {
            output_ellipsis(parser);
            continue;
        }
        int label = parser->label_plus_one[word.symbols[i]] - 1;
        if (label < 0 || output->set & single_label(label))
            return fail(PyExc_RuntimeError, "output subscript %c of '%s' %s",
                        letter_of(word.symbols[i]), parser->text,
                        label < 0 ? "is in no operand" : "appears more than once");
        subscripts_append(output, label);
    }
    return true;
}

bool parse_equation(const char *text, Tensors operands, Term *terms, Equation *equation) {
    Parser parser = {.text = text, .equation = equation};
    const char *cursor = text;
    for (Py_ssize_t i = 0; i < operands.count; i++) {
        Word word;
        if (!read_word(&parser, &cursor, &word))
            return false;
        if ((*cursor == ',') != (i + 1 < operands.count))
            return fail(PyExc_RuntimeError, "'%s' is not an equation for %zd operand%s", text,
                        operands.count, operands.count == 1 ? "" : "s");
        if (!label_operand(&parser, &word, operands.items[i], &terms[i].subscripts))
            return false;
        cursor += *cursor == ',';
    }
    equation->output.count = equation->output.set = 0;
    if (*cursor)
        return read_output(&parser, cursor + strlen("->"));
    infer_output(&parser);
    return true;
}
