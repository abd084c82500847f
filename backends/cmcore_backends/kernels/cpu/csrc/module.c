/* The Python face of the kernel. It trusts its caller, launch.py, to describe memory truly. */
#define Py_LIMITED_API 0x030b0000
#include <Python.h>
#include <stdlib.h>

#include "plan.h"
#include "text.h"

/* Below this, handing the GIL over costs more than the count. */
enum { GIL_FREE_BYTES = 1 << 15 };

enum { FIRST_OUTPUT = 6, MOST_OUTPUTS = 3 };
typedef enum { COUNT, LOCATE, RECORD } Mode;

typedef struct {
    Py_buffer views[OPERANDS + MOST_OUTPUTS];
    int count;
} Borrowed;

/* A source is None, an address, or an object with a buffer, which is held until `give_back`. */
static int borrow(PyObject *source, int flags, Borrowed *borrowed, void **address) {
    if (source == Py_None) {
        *address = NULL;
    } else if (PyLong_CheckExact(source)) {
        *address = PyLong_AsVoidPtr(source);
        if (!*address && PyErr_Occurred()) return -1;
    } else {
        Py_buffer *view = &borrowed->views[borrowed->count];
        if (PyObject_GetBuffer(source, view, flags) < 0) return -1;
        borrowed->count++;
        *address = view->buf;
    }
    return 0;
}

static void give_back(Borrowed *borrowed) {
    while (borrowed->count) PyBuffer_Release(&borrowed->views[--borrowed->count]);
}

/* The arguments that all three functions begin with: plan, lookup, cuts, sources, threads, vectors. */
static int read_batch(PyObject *const *args, int fits, Batch *batch, Borrowed *borrowed) {
    if (!fits || PyBytes_Size(args[0]) != sizeof(Plan) || PyList_Size(args[3]) != LABEL) {
        PyErr_SetString(PyExc_TypeError, "the kernel does not match this cmcore; reinstall it");
        return -1;
    }
    batch->plan = (const Plan *)PyBytes_AsString(args[0]);
    batch->lookup = (const int32_t *)PyBytes_AsString(args[1]);
    batch->cuts = PyBytes_AsString(args[2]);
    const long threads = PyLong_AsLong(args[4]);
    batch->threads = threads < 1 ? 1 : threads > MAX_THREADS ? MAX_THREADS : (int)threads;
    batch->vectors = args[5] == Py_True && has_vectors();
    if (PyErr_Occurred()) return -1;
    for (int o = 0; o < LABEL; o++) {
        void *address;
        if (borrow(PyList_GetItem(args[3], o), PyBUF_STRIDES, borrowed, &address) < 0) return -1;
        batch->data[o] = address;
    }
    static const double one = 1;
    if (!batch->data[WEIGHTS]) batch->data[WEIGHTS] = (const char *)&one;
    batch->data[LABEL] = (const char *)(batch->lookup + batch->plan->label_start);
    return 0;
}

static PyObject *call(PyObject *const *args, Py_ssize_t count, Mode mode) {
    Batch batch;
    Borrowed borrowed;
    void *out[MOST_OUTPUTS] = {NULL};
    borrowed.count = 0;
    int failed = read_batch(args, count == FIRST_OUTPUT + 2 + (mode == RECORD), &batch, &borrowed);
    for (int i = 0; !failed && i <= (int)mode; i++)
        failed = borrow(args[FIRST_OUTPUT + i], PyBUF_WRITABLE, &borrowed, &out[i]);
    if (failed) {
        give_back(&borrowed);
        return NULL;
    }
    const int strict = args[FIRST_OUTPUT + 1] == Py_True;
    const int is_long = batch.plan->samples >= GIL_FREE_BYTES / batch.plan->sample_bytes;
    PyThreadState *thread = is_long ? PyEval_SaveThread() : NULL;
    const int64_t invalid = mode == COUNT    ? count_batch(&batch, out[0], strict)
                            : mode == LOCATE ? locate_batch(&batch, out[0], out[1])
                                             : record_batch(&batch, out[0], out[1], out[2]);
    if (thread) PyEval_RestoreThread(thread);
    give_back(&borrowed);
    return invalid < 0 ? PyErr_NoMemory() : PyLong_FromLongLong(invalid);
}

static PyObject *count(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t n) {
    return call(args, n, COUNT);
}

static PyObject *locate(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t n) {
    return call(args, n, LOCATE);
}

static PyObject *record(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t n) {
    return call(args, n, RECORD);
}

static PyObject *listed(const Dictionary *dictionary) {
    PyObject *list = PyList_New(dictionary->count);
    for (int code = 0; list && code < dictionary->count; code++) {
        const Text *text = &dictionary->texts[code];
        PyObject *entry = text->length == NULL_LENGTH ? Py_NewRef(Py_None)
                                                      : PyBytes_FromStringAndSize(text->bytes, text->length);
        if (entry) PyList_SetItem(list, code, entry);
        else Py_CLEAR(list);
    }
    return list;
}

/* The source is a capsule with an Arrow stream, or the bytes of texts of one width. */
static PyObject *encode(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *source, *result = NULL;
    Py_buffer codes, fixed = {0};
    if (!PyArg_ParseTuple(args, "Ow*", &source, &codes)) return NULL;
    const int64_t n = codes.len / 2;
    ArrowStream *stream = NULL;
    if (PyCapsule_CheckExact(source)) stream = PyCapsule_GetPointer(source, "arrow_array_stream");
    else PyObject_GetBuffer(source, &fixed, PyBUF_SIMPLE);
    Dictionary *dictionary = PyErr_Occurred() ? NULL : calloc(1, sizeof *dictionary);
    if (dictionary) {
        PyThreadState *thread = PyEval_SaveThread();
        const int is_done = stream ? encode_stream(dictionary, stream, codes.buf, n)
                                   : n && encode_fixed(dictionary, fixed.buf, fixed.len / n, codes.buf, n);
        PyEval_RestoreThread(thread);
        result = is_done ? listed(dictionary) : Py_NewRef(Py_None);
        free_dictionary(dictionary);
    } else if (!PyErr_Occurred()) PyErr_NoMemory();
    PyBuffer_Release(&fixed);
    PyBuffer_Release(&codes);
    return result;
}

static PyObject *look_up(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer codes, table, out;
    if (!PyArg_ParseTuple(args, "y*y*w*", &codes, &table, &out)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    if (out.len) translate(codes.buf, codes.len / out.len, out.len, table.buf, table.len, out.buf);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&codes), PyBuffer_Release(&table), PyBuffer_Release(&out);
    return Py_NewRef(Py_None);
}

static PyObject *has_avx2(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyBool_FromLong(has_vectors());
}

static PyMethodDef methods[] = {
    {"count", (PyCFunction)(void (*)(void))count, METH_FASTCALL, NULL},
    {"locate", (PyCFunction)(void (*)(void))locate, METH_FASTCALL, NULL},
    {"record", (PyCFunction)(void (*)(void))record, METH_FASTCALL, NULL},
    {"encode", encode, METH_VARARGS, NULL},
    {"look_up", look_up, METH_VARARGS, NULL},
    {"has_avx2", has_avx2, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_cpu", .m_methods = methods};

PyMODINIT_FUNC PyInit__cpu(void) { return PyModuleDef_Init(&definition); }
