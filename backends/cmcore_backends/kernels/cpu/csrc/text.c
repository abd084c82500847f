#include "text.h"

#include <stdlib.h>

#include "read.h"

enum { SHORT_TEXT = 16, VIEW_BYTES = 16, INLINE_VIEW = 12 };
static const uint64_t MIXER = 0x9e3779b97f4a7c15, SECOND_MIXER = 0xc2b2ae3d27d4eb4f;

/* Read from the middle, it keeps so many bytes of a short text. */
static const uint8_t FIRST_BYTES[2 * SHORT_TEXT] = {[0 ... SHORT_TEXT - 1] = 0xff};

/* Four bytes where they would lie in memory among eight. */
INLINE uint64_t first_four(uint64_t bytes) {
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? bytes : bytes << 32;
}

INLINE uint32_t first_slot(uint64_t a, uint64_t b) {
    return (uint32_t)((a * MIXER + b * SECOND_MIXER) >> (64 - TEXT_SLOT_BITS));
}

INLINE int has_words(const Text *text, uint64_t a, uint64_t b, int64_t length) {
    return text->words[0] == a && text->words[1] == b && text->length == length;
}

LOOP int add_text(Dictionary *dictionary, uint32_t slot, Text text, const char *bytes) {
    if (dictionary->count == MOST_TEXTS || !(text.bytes = malloc(text.length + 2))) return -1;
    if (text.length > 0) memcpy(text.bytes, bytes, text.length);
    dictionary->texts[dictionary->count] = text;
    return (dictionary->slots[slot] = (uint16_t)++dictionary->count) - 1;
}

/* -1 if there is no room for another. `readable` bytes follow `bytes`. */
INLINE int code_of(Dictionary *dictionary, const char *bytes, int64_t length, int64_t readable) {
    uint64_t a = 0, b = 0;
    if (length > SHORT_TEXT) {
        for (int64_t at = 0; at + 8 < length; at += 8) a = (a ^ a >> 29 ^ load64(bytes + at, 0)) * MIXER;
        b = load64(bytes + length - 8, 0);
    } else if (readable >= INLINE_VIEW && (length <= INLINE_VIEW || readable >= SHORT_TEXT)) {
        const char *keep = (const char *)FIRST_BYTES + SHORT_TEXT - length;
        const uint64_t tail = readable >= SHORT_TEXT ? load64(bytes, 1) : first_four(load32(bytes, 2));
        a = load64(bytes, 0) & load64(keep, 0), b = tail & load64(keep, 1);
    } else if (length > 0) {
        char padded[SHORT_TEXT] = {0};
        memcpy(padded, bytes, length);
        a = load64(padded, 0), b = load64(padded, 1);
    }
    uint32_t slot = first_slot(a, b);
    for (int found; (found = dictionary->slots[slot]); slot = (slot + 1) % (1 << TEXT_SLOT_BITS)) {
        const Text *text = &dictionary->texts[found - 1];
        if (has_words(text, a, b, length) && (length <= SHORT_TEXT || !memcmp(text->bytes, bytes, length)))
            return found - 1;
    }
    return add_text(dictionary, slot, (Text){{a, b}, length, NULL}, bytes);
}

#define OFFSET(i) (width == 4 ? (int64_t)load32(entries, i) : (int64_t)load64(entries, i))

/* The usual texts, in a loop small enough for the registers: short, and in their first slot.
   It gives the position of the first other one. SHORT_TEXT bytes are readable at each. */
INLINE int64_t encode_usual(const Dictionary *dictionary, const char *entries, const char *data,
                            uint16_t *codes, int64_t n, const int width) {
    EACH(i, n) {
        const int is_view = width == VIEW_BYTES;
        const char *bytes = is_view ? entries + VIEW_BYTES * i + 4 : data + OFFSET(i);
        const uint64_t length = is_view ? load32(bytes, -1) : (uint64_t)(OFFSET(i + 1) - OFFSET(i));
        if (length > (is_view ? INLINE_VIEW : SHORT_TEXT)) return i;
        const char *keep = (const char *)FIRST_BYTES + SHORT_TEXT - length;
        const uint64_t a = load64(bytes, 0) & load64(keep, 0), b = load64(bytes, 1) & load64(keep, 1);
        const int64_t code = dictionary->slots[first_slot(a, b)] - 1;
        if (code < 0 || !has_words(&dictionary->texts[code], a, b, (int64_t)length)) return i;
        codes[i] = (uint16_t)code;
    }
    return n;
}

/* `width` is that of its offsets, or of its views. */
INLINE int encode_array(Dictionary *dictionary, const ArrowArray *array, uint16_t *codes, const int width) {
    const uint8_t *is_valid = array->null_count ? array->buffers[0] : NULL;
    const char *entries = array->buffers[1];
    const int64_t first = array->offset, end = first + array->length;
    const int64_t bytes = width == VIEW_BYTES ? 0 : OFFSET(end);
    const char *texts = bytes ? array->buffers[2] : NULL;
    int64_t usual_end = is_valid ? first : end - 1;
    while (width != VIEW_BYTES && usual_end > first && bytes - OFFSET(usual_end) < SHORT_TEXT) usual_end--;
    for (int64_t i = first; i < end; i++) {
        if (i < usual_end) {
            const int64_t done = encode_usual(dictionary, entries + width * i, texts, codes, usual_end - i, width);
            i += done, codes += done;
        }
        int code;
        if (is_valid && !(is_valid[i / 8] >> i % 8 & 1)) {
            code = code_of(dictionary, NULL, NULL_LENGTH, 0);
        } else if (width != VIEW_BYTES) {
            const int64_t start = OFFSET(i);
            code = code_of(dictionary, texts ? texts + start : NULL, OFFSET(i + 1) - start, bytes - start);
        } else {
            const char *view = entries + VIEW_BYTES * i;
            const int64_t length = load32(view, 0);
            if (length <= INLINE_VIEW) code = code_of(dictionary, view + 4, length, INLINE_VIEW);
            else code = code_of(dictionary, (const char *)array->buffers[2 + load32(view, 2)] + load32(view, 3), length, length);
        }
        if (code < 0) return 0;
        *codes++ = (uint16_t)code;
    }
    return 1;
}

int encode_stream(Dictionary *dictionary, ArrowStream *stream, uint16_t *codes, int64_t n) {
    ArrowSchema schema;
    if (!stream->release || stream->get_schema(stream, &schema)) return 0;
    const int width = !strcmp(schema.format, "u") ? 4 : !strcmp(schema.format, "U") ? 8
                    : !strcmp(schema.format, "vu") ? VIEW_BYTES : 0;
    schema.release(&schema);
    ArrowArray array;
    int is_going_well = width != 0;
    while (is_going_well && !stream->get_next(stream, &array) && array.release) {
        if (array.length > n) is_going_well = 0;
        else if (array.length) {
            is_going_well = width == 4   ? encode_array(dictionary, &array, codes, 4)
                            : width == 8 ? encode_array(dictionary, &array, codes, 8)
                                         : encode_array(dictionary, &array, codes, VIEW_BYTES);
            codes += array.length, n -= array.length;
        }
        array.release(&array);
    }
    return is_going_well && n == 0;
}

int encode_fixed(Dictionary *dictionary, const char *data, int64_t width, uint16_t *codes, int64_t n) {
    EACH(i, n) {
        const int code = code_of(dictionary, data + i * width, width, (n - i) * width);
        if (code < 0) return 0;
        codes[i] = (uint16_t)code;
    }
    return 1;
}

void translate(const char *codes, int64_t size, int64_t n, const uint8_t *table, int64_t length, uint8_t *out) {
    const uint64_t last = (uint64_t)length - 1;
#define TRANSLATE(bits) UNROLL EACH(i, n) { \
        const uint64_t code = load##bits(codes, i); \
        out[i] = table[MIN(code, last)]; \
    }
    if (size == 1) TRANSLATE(8)
    else if (size == 2) TRANSLATE(16)
    else if (size == 4) TRANSLATE(32)
    else TRANSLATE(64)
}

void free_dictionary(Dictionary *dictionary) {
    EACH(code, dictionary->count) free(dictionary->texts[code].bytes);
    free(dictionary);
}
