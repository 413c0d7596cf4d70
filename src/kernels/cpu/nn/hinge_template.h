/* The loops of hinge.c, which includes this once for each type. */

static double NAME(total)(const T *terms, int64_t count) {
    double sums[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += terms[i + lane];
    for (int lane = 0; i > 0 && lane < LANES; lane++)
        sum += sums[lane];
    for (; i < count; i++)
        sum += terms[i];
    return sum;
}

/* What each class makes of one target: a term of the loss, or of a derivative by that class. */
static void NAME(find_terms)(const Hinge *h, const T *restrict x, const T *restrict vector,
                             int64_t target, int64_t classes, T *restrict terms) {
    const T shift = (T)h->margin - x[target];
    for (int64_t i = 0; i < classes; i++)
        terms[i] = x[i] + shift < 0 ? 0 : x[i] + shift;
    if (h->derivatives == 2)
        for (int64_t i = 0; i < classes; i++)
            terms[i] = terms[i] > 0 ? 2 * (vector[i] - vector[target]) : 0;
    else if (h->power == 2)
        for (int64_t i = 0; i < classes; i++)
            terms[i] *= h->derivatives ? 2 : terms[i];
    else if (h->derivatives)
        for (int64_t i = 0; i < classes; i++)
            terms[i] = terms[i] > 0 ? 1 : 0;
}

static void NAME(hinge_row)(const HingeJob *job, int64_t row, const int64_t *targets,
                            int64_t count) {
    const int64_t classes = job->classes;
    const T *x = (const T *)job->scores + row * classes;
    const T *vector = job->vectors ? (const T *)job->vectors + row * classes : NULL;
    T *terms = (T *)job->workspace;
    T *slopes = job->hinge.derivatives ? (T *)job->out + row * classes : NULL;
    double loss = 0;
    if (slopes)
        memset(slopes, 0, classes * sizeof(T));
    for (int64_t k = 0; k < count; k++) {
        NAME(find_terms)(&job->hinge, x, vector, targets[k], classes, terms);
        for (int64_t other = 0; other < count; other++)
            terms[targets[other]] = 0;
        const double total = NAME(total)(terms, classes);
        loss += total;
        terms[targets[k]] = -total;
        for (int64_t i = 0; slopes && i < classes; i++)
            slopes[i] += terms[i];
    }
    for (int64_t i = 0; slopes && i < classes; i++)
        slopes[i] /= classes;
    if (!slopes)
        ((T *)job->out)[row] = loss / classes;
}

#undef T
#undef NAME
