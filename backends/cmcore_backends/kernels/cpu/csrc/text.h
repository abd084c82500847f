/* Gives each distinct text of a column a small code, in the order of first appearance. */
#ifndef CMCORE_TEXT_H
#define CMCORE_TEXT_H

#include <stdint.h>

/* Arrow's C stream interface, whose layout its specification fixes. */
typedef struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
} ArrowSchema;

typedef struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
} ArrowArray;

typedef struct ArrowStream {
    int (*get_schema)(struct ArrowStream *, ArrowSchema *);
    int (*get_next)(struct ArrowStream *, ArrowArray *);
    const char *(*get_last_error)(struct ArrowStream *);
    void (*release)(struct ArrowStream *);
    void *private_data;
} ArrowStream;

enum { MOST_TEXTS = 1 << 13, TEXT_SLOT_BITS = 15, NULL_LENGTH = -1 };

typedef struct {
    uint64_t words[2]; /* all of a text of up to 16 bytes; else a hash of it */
    int64_t length;
    char *bytes;
} Text;

/* It starts as zeros. */
typedef struct {
    int count;
    uint16_t slots[1 << TEXT_SLOT_BITS]; /* a code plus 1 */
    Text texts[MOST_TEXTS];
} Dictionary;

/* Both say whether they wrote all `n` codes. They give up on other types, and past MOST_TEXTS. */
int encode_stream(Dictionary *dictionary, ArrowStream *stream, uint16_t *codes, int64_t n);
int encode_fixed(Dictionary *dictionary, const char *data, int64_t width, uint16_t *codes, int64_t n);

/* out[i] = table[codes[i]], for codes of `size` bytes. Past the table's end they take its last entry. */
void translate(const char *codes, int64_t size, int64_t n, const uint8_t *table, int64_t length, uint8_t *out);

void free_dictionary(Dictionary *dictionary);

#endif
