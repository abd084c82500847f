/* Shares a batch among threads, and adds their results only once all of it is known to be good.
   Threads live for one call, so there is no pool for a fork to break. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "read.h"
#include "scan.h"

enum {
    SHARE_BYTES = 1 << 20,   /* of input, taken by a thread at a time */
    TABLE_BUDGET = 32 << 20, /* for all threads' private tables */
    ROUND_ENTRIES = 1 << 21, /* indices held at once where tables would be too large */
    FEW_ENTRIES = 1024,      /* too few to repay setting a table up */
    INDICES_AHEAD = 24,
    LANED_BINS = 4096,
    CACHED_BINS = 1 << 16, /* past this, 64-bit counters no longer stay in a core's cache */
    MOST_CARRIES = 1 << 24,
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

static int64_t locate(const Batch *batch, int64_t begin, int64_t end, Sink sink) {
    Worker workers[MAX_THREADS];
    int64_t invalid = 0;
    EACH(t, batch->threads) workers[t].sink = sink;
    run(batch, begin, end, workers, batch->threads);
    EACH(t, batch->threads) invalid += workers[t].sink.invalid;
    return invalid;
}

int64_t locate_batch(const Batch *batch, int32_t *indices, double *amounts) {
    return locate(batch, 0, batch->plan->samples, (Sink){.indices = indices, .amounts = amounts});
}

int64_t record_batch(const Batch *batch, int64_t *codes, double *amounts, float *scores) {
    return locate(batch, 0, batch->plan->samples, (Sink){.codes = codes, .amounts = amounts, .scores = scores});
}

static void add_at(void *table, const int32_t *indices, const double *amounts, int64_t n) {
    EACH(i, n) {
        if (i + INDICES_AHEAD < n) prefetch(table, 8 * (int64_t)indices[i + INDICES_AHEAD]);
        if (amounts) ((double *)table)[indices[i]] += amounts[i];
        else ((uint64_t *)table)[indices[i]]++;
    }
}

/* No allocation and no thread. */
static int64_t count_few(const Batch *batch, void *table, int strict) {
    int32_t indices[FEW_ENTRIES];
    double amounts[FEW_ENTRIES];
    Sink sink = {.indices = indices, .amounts = is_weighted(batch) ? amounts : NULL};
    scan(batch, 0, batch->plan->samples, &sink);
    if (!strict || !sink.invalid) add_at(table, indices, sink.amounts, sink.written);
    return sink.invalid;
}

static uint64_t faults_in(const Plan *plan, const uint64_t *table) {
    uint64_t faults = 0;
    for (int code = BAD_TARGET; code < 0; code++) faults += table[plan->cells + SPARE + code];
    return faults;
}

/* For a table that is large beside the batch. Integers can be taken back exactly, so one pass adds
   them where they belong, and only a refused batch takes a second. */
static int64_t count_in_place(const Batch *batch, uint64_t *table, int strict) {
    const Plan *plan = batch->plan;
    const uint64_t before = faults_in(plan, table);
    scan(batch, 0, plan->samples, &(Sink){.table = table});
    const int64_t invalid = (int64_t)(faults_in(plan, table) - before);
    const int64_t step = FEW_ENTRIES / plan->streams;
    for (int64_t begin = 0; strict && invalid && begin < plan->samples; begin += step) {
        int32_t indices[FEW_ENTRIES];
        Sink sink = {.indices = indices};
        scan(batch, begin, MIN(begin + step, plan->samples), &sink);
        EACH(i, sink.written) table[indices[i]]--;
    }
    return invalid;
}

/* The same for weights, or where finding the indices is worth several threads. */
static int64_t count_by_indices(const Batch *batch, void *table, int strict) {
    const int64_t samples = batch->plan->samples, streams = batch->plan->streams;
    const int64_t round = MIN(samples, MAX(ROUND_ENTRIES / streams, 1));
    int64_t invalid = 0;
    if (strict && round < samples && (invalid = locate(batch, 0, samples, (Sink){0}))) return invalid;

    const int weighted = is_weighted(batch);
    int32_t *indices = malloc(round * streams * sizeof *indices);
    double *amounts = weighted ? malloc(round * streams * sizeof *amounts) : NULL;
    if (!indices || (weighted && !amounts)) invalid = -1;
    for (int64_t begin = 0; begin < samples && invalid >= 0; begin += round) {
        const int64_t end = MIN(begin + round, samples), entries = (end - begin) * streams;
        invalid += locate(batch, begin, end, (Sink){.indices = indices, .amounts = amounts});
        if (strict && invalid) break;
        add_at(table, indices, amounts, entries);
    }
    free(indices);
    free(amounts);
    return invalid;
}

static int64_t lanes_of(const Batch *batch) { return batch->plan->cells + SIDE_COUNTERS > LANED_BINS ? 1 : LANES; }

static int is_narrow(const Batch *batch) {
    const Plan *plan = batch->plan;
    const int has_few_carries = plan->samples * plan->streams >> NARROW_BITS <= MOST_CARRIES;
    return !is_weighted(batch) && lanes_of(batch) == 1 && has_few_carries;
}

/* How many counters a narrow table has after its side counters. */
static int64_t diagonal_counters(const Plan *plan) {
    return plan->store == DENSE ? plan->columns * LANES : 0;
}

/* The memory of one thread's table, in whole cache lines. */
static int64_t table_bytes(const Batch *batch) {
    const int64_t bins = batch->plan->cells + SIDE_COUNTERS;
    const int64_t bytes = is_narrow(batch) ? bins + diagonal_counters(batch->plan) : 8 * bins;
    return lanes_of(batch) * (bytes / CACHE_LINE + 2) * CACHE_LINE;
}

/* Adds bins `begin` to `end` of a thread's table to `total`, which starts at bin `begin`. */
static void add_table(const Batch *batch, const Sink *sink, int64_t begin, int64_t end, void *total) {
    const int64_t bins = batch->plan->cells + SIDE_COUNTERS, n = end - begin;
    uint64_t *counts = total;
    if (is_weighted(batch)) {
        const double *own = sink->table;
        EACH(lane, lanes_of(batch)) EACH(i, n) ((double *)total)[i] += own[lane * sink->lane_stride + begin + i];
    } else if (!sink->carries) {
        const uint64_t *own = sink->table;
        EACH(lane, lanes_of(batch)) EACH(i, n) counts[i] += own[lane * sink->lane_stride + begin + i];
    } else {
        const uint8_t *own = sink->table;
        const int64_t beside = diagonal_counters(batch->plan);
        EACH(i, n) counts[i] += own[begin + i];
        EACH(i, beside + sink->carried) {
            const int64_t at = i < beside ? bins + i : sink->carries[i - beside];
            const int64_t bin = at < bins ? at : (at - bins) / LANES * (batch->plan->columns + 1);
            if (bin >= begin && bin < end) counts[bin - begin] += i < beside ? own[at] : 1 << NARROW_BITS;
        }
    }
}

static int64_t count_by_tables(const Batch *batch, void *table, int strict, int threads) {
    const Plan *plan = batch->plan;
    const int64_t bytes = table_bytes(batch);
    const int64_t most_carries = is_narrow(batch) ? (plan->samples * plan->streams >> NARROW_BITS) + 1 : 0;
    char *memory = calloc(threads, bytes + most_carries * sizeof(int32_t));
    if (!memory) return -1;
    int32_t *carries = (int32_t *)(memory + threads * bytes);

    Worker workers[MAX_THREADS];
    EACH(t, threads)
        workers[t].sink = (Sink){.table = memory + t * bytes,
                                 .lane_stride = lanes_of(batch) > 1 ? bytes / LANES / 8 : 0,
                                 .carries = most_carries ? carries + t * most_carries : NULL};
    run(batch, 0, plan->samples, workers, threads);

    union {
        uint64_t counts[-BAD_TARGET];
        double sums[-BAD_TARGET];
    } faults = {{0}};
    const int64_t spare = plan->cells + SPARE;
    int64_t invalid = 0;
    EACH(t, threads) add_table(batch, &workers[t].sink, spare + BAD_TARGET, spare, &faults);
    EACH(i, -BAD_TARGET) invalid += is_weighted(batch) ? (int64_t)faults.sums[i] : (int64_t)faults.counts[i];
    if (!strict || !invalid)
        EACH(t, threads) add_table(batch, &workers[t].sink, 0, plan->cells + SIDE_COUNTERS, table);
    free(memory);
    return invalid;
}

int64_t count_batch(const Batch *batch, void *table, int strict) {
    const Plan *plan = batch->plan;
    const int64_t entries = plan->samples * plan->streams;
    if (entries <= FEW_ENTRIES && batch->threads == 1) return count_few(batch, table, strict);
    const int64_t bins = plan->cells + SIDE_COUNTERS;
    const int64_t worthwhile = MAX(entries / (2 * bins), is_narrow(batch) && entries > bins / 2 && bins > CACHED_BINS);
    const int64_t affordable = MIN(TABLE_BUDGET / table_bytes(batch), worthwhile);
    /* An argmax is worth every thread even where each cannot have a table. */
    const int has_argmax = plan->operand[PREDS].classes || plan->operand[TARGETS].classes;
    const int useful_threads = has_argmax || plan->streams > 1 ? batch->threads : 1;
    if (affordable < useful_threads) {
        const int is_simple = useful_threads == 1 && !is_weighted(batch) && plan->streams <= FEW_ENTRIES;
        return is_simple ? count_in_place(batch, table, strict) : count_by_indices(batch, table, strict);
    }
    return count_by_tables(batch, table, strict, (int)MIN(batch->threads, affordable));
}
