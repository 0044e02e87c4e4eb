/* The little that we use of CPython's stable ABI and NumPy 2's ABI, declared here so that
   building the runtime needs neither one's headers. */
#pragma once

#include <stdint.h>

typedef struct PyObject {
  intptr_t references;
  struct PyObject *type;
} PyObject;

typedef struct {
  const char *name;
  PyObject *(*function)(PyObject *self, PyObject *const *arguments, intptr_t count);
  int flags;
  const char *doc;
} PyMethodDef;

enum { METH_FASTCALL = 0x80 };

extern PyObject PyFloat_Type, _Py_NotImplementedStruct;

void Py_IncRef(PyObject *);
void Py_DecRef(PyObject *);
PyObject *PyBool_FromLong(long);
PyObject *PyCFunction_NewEx(PyMethodDef *, PyObject *self, PyObject *module);
PyObject *PyCapsule_New(void *pointer, const char *name, void (*destructor)(PyObject *));
void *PyCapsule_GetPointer(PyObject *, const char *name);
void *PyCapsule_GetContext(PyObject *);
int PyCapsule_SetContext(PyObject *, void *context);
int PyErr_CheckSignals(void);
PyObject *PyErr_NoMemory(void);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *thread_state);
double PyFloat_AsDouble(PyObject *);
long long PyLong_AsLongLong(PyObject *);
void *PyLong_AsVoidPtr(PyObject *);
PyObject *PyLong_FromLongLong(long long);
PyObject *PyObject_CallFunction(PyObject *, const char *format, ...);
PyObject *PyTuple_GetItem(PyObject *, intptr_t index);
PyObject *PyTuple_New(intptr_t size);
int PyTuple_SetItem(PyObject *, intptr_t index, PyObject *stolen);

typedef struct {
  PyObject object;
  char *data;
  int rank;
  int64_t *shape, *strides;
  PyObject *base, *dtype;
  int flags;
} PyArrayObject;

enum { NPY_C_CONTIGUOUS = 0x1, NPY_ALIGNED = 0x100, NPY_WRITEABLE = 0x400 };

/* These index `numpy`, the table of NumPy's C API. */
#define PyArray_Type ((PyObject *)numpy[2])
#define PyArray_NewFromDescr                                                                      \
  ((PyObject * (*)(PyObject *type, PyObject *stolen_dtype, int rank, const int64_t *shape,        \
                   const int64_t *strides, void *data, int flags, PyObject *parent)) numpy[94])
#define PyArray_EquivTypes ((unsigned char (*)(PyObject *, PyObject *))numpy[182])
#define PyArray_SetBaseObject ((int (*)(PyObject *array, PyObject *stolen_base))numpy[282])
