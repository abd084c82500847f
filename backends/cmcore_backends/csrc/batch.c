/* Shares a batch among threads, and adds their results only once all of it is known to be good.
   Threads live for one call, so there is no pool for a fork to break. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "read.h"
#include "scan.h"

enum {
    SHARE_BYTES = 1 << 20,   /* of input, taken by a thread at a time */
    TABLE_BUDGET = 40 << 20, /* for all threads' private tables */
    ROUND_ENTRIES = 1 << 21, /* indices held at once where tables would be too large */
    LANED_BINS = 4096,
    STACK_BYTES = 1 << 20,
};

typedef struct {
    const Batch *batch;
    int64_t begin, end, share;
    int threads;
    atomic_llong next_share;
} Work;

typedef struct {
    _Alignas(CACHE_LINE) Work *work;
    int number;
    Sink sink;
} Worker;

static int is_weighted(const Batch *batch) { return batch->plan->operand[WEIGHTS].type != ABSENT; }

static void *take_shares(void *argument) {
    Worker *worker = argument;
    Work *work = worker->work;
    for (int64_t turn = worker->number;; turn += work->threads) {
        /* Fixed turns make float sums repeatable; integers go to whichever thread is free. */
        const int64_t share = is_weighted(work->batch) ? turn : atomic_fetch_add(&work->next_share, 1);
        const int64_t begin = work->begin + share * work->share;
        if (begin >= work->end) return NULL;
        worker->sink.written = (begin - work->begin) * work->batch->plan->streams;
        scan(work->batch, begin, MIN(begin + work->share, work->end), &worker->sink);
    }
}

static void run(const Batch *batch, int64_t begin, int64_t end, Worker *workers, int threads) {
    Work work = {batch, begin, end, MAX(SHARE_BYTES / batch->plan->sample_bytes, 1), threads, 0};
    pthread_t handles[MAX_THREADS];
    int started[MAX_THREADS];
    EACH(t, threads) workers[t].work = &work, workers[t].number = (int)t;
    for (int t = 1; t < threads; t++) {
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
        started[t] = !pthread_create(&handles[t], &attributes, take_shares, &workers[t]);
        pthread_attr_destroy(&attributes);
    }
    take_shares(&workers[0]);
    for (int t = 1; t < threads; t++) {
        if (started[t]) pthread_join(handles[t], NULL);
        else take_shares(&workers[t]);
    }
}

static int64_t locate(const Batch *batch, int64_t begin, int64_t end, int32_t *indices,
                      double *amounts) {
    Worker workers[MAX_THREADS];
    int64_t invalid = 0;
    EACH(t, batch->threads) workers[t].sink = (Sink){.indices = indices, .amounts = amounts};
    run(batch, begin, end, workers, batch->threads);
    EACH(t, batch->threads) invalid += workers[t].sink.invalid;
    return invalid;
}

int64_t locate_batch(const Batch *batch, int32_t *indices, double *amounts) {
    return locate(batch, 0, batch->plan->samples, indices, is_weighted(batch) ? amounts : NULL);
}

/* For a table that is large beside the batch: the cost does not depend on the table's size. */
static int64_t count_by_indices(const Batch *batch, void *table, int strict) {
    const int64_t samples = batch->plan->samples, streams = batch->plan->streams;
    const int64_t round = MIN(samples, MAX(ROUND_ENTRIES / streams, 1));
    int64_t invalid = 0;
    if (strict && round < samples && (invalid = locate(batch, 0, samples, NULL, NULL))) return invalid;

    const int weighted = is_weighted(batch);
    int32_t *indices = malloc(round * streams * sizeof *indices);
    double *amounts = weighted ? malloc(round * streams * sizeof *amounts) : NULL;
    if (!indices || (weighted && !amounts)) invalid = -1;
    for (int64_t begin = 0; begin < samples && invalid >= 0; begin += round) {
        const int64_t end = MIN(begin + round, samples), entries = (end - begin) * streams;
        invalid += locate(batch, begin, end, indices, amounts);
        if (strict && invalid) break;
        if (weighted) EACH(i, entries) ((double *)table)[indices[i]] += amounts[i];
        else EACH(i, entries) ((uint64_t *)table)[indices[i]]++;
    }
    free(indices);
    free(amounts);
    return invalid;
}

static int64_t count_by_tables(const Batch *batch, void *table, int strict, int threads) {
    const int weighted = is_weighted(batch);
    const int64_t cells = batch->plan->cells, bins = cells + SIDE_BINS;
    const int64_t lanes = !weighted && bins <= LANED_BINS ? LANES : 1;
    const int64_t padded = bins + CACHE_LINE / 8, copies = threads * lanes;
    void *memory = calloc(copies * padded, 8);
    if (!memory) return -1;
    const uint64_t *counts = memory;
    const double *sums = memory;

    Worker workers[MAX_THREADS];
    EACH(t, threads)
        workers[t].sink = (Sink){.table = (char *)memory + t * lanes * padded * 8,
                                 .lane_stride = lanes > 1 ? padded : 0};
    run(batch, 0, batch->plan->samples, workers, threads);

    int64_t invalid = 0;
    EACH(copy, copies) for (int code = BAD_TARGET; code <= BAD_WEIGHT; code++) {
        const int64_t bin = copy * padded + cells + SPARE + code;
        invalid += weighted ? (int64_t)sums[bin] : (int64_t)counts[bin];
    }
    if (!strict || !invalid) EACH(copy, copies) {
        if (weighted) EACH(i, bins) ((double *)table)[i] += sums[copy * padded + i];
        else EACH(i, bins) ((uint64_t *)table)[i] += counts[copy * padded + i];
    }
    free(memory);
    return invalid;
}

int64_t count_batch(const Batch *batch, void *table, int strict) {
    const Plan *plan = batch->plan;
    const int64_t bins = plan->cells + SIDE_BINS;
    const int64_t affordable = MIN(TABLE_BUDGET / (8 * bins), plan->samples * plan->streams / (4 * bins));
    /* An argmax is worth every thread even where each cannot have a table. */
    if (affordable < (plan->reading == ARGMAX ? batch->threads : 1))
        return count_by_indices(batch, table, strict);
    return count_by_tables(batch, table, strict, (int)MIN(batch->threads, affordable));
}
