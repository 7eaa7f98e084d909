/* Takes a task through its stages. A call that shares nothing has four registers and no steps. */
#include "python/extension/worker/running/evaluation.h"

#include "python/extension/worker/running/inputs.h"
#include "python/extension/worker/running/outputs.h"
#include "python/extension/worker/running/plain_values.h"
#include "python/extension/worker/running/steps.h"
#include "python/extension/worker/running/streams.h"

enum { CALL_FUNCTION, CALL_ARGUMENTS, CALL_KEYWORDS, CALL_RESULT, N_CALL_REGISTERS };

static PyObject *bytes_of(struct span span)
{
    return PyBytes_FromStringAndSize(span.data, (Py_ssize_t)span.size);
}

/* Leaves `task->steps` NULL if the worker lacks the program, or has it with other functions. */
static int find_steps(struct task *task)
{
    if (task->steps != NULL || task->arguments.digest.size == 0) {
        return 0;
    }
    PyObject *digest = bytes_of(task->arguments.digest);
    if (digest == NULL) {
        return -1;
    }
    PyObject *found = PyDict_GetItem(helpers.programs, digest);
    Py_DECREF(digest);
    struct steps *steps = found != NULL ? steps_cast(found) : NULL;
    if (steps != NULL && steps_are_current(steps)) {
        task->steps = (struct steps *)Py_NewRef(found);
    }
    return found != NULL && steps == NULL ? -1 : 0;
}

int evaluation_try_lowered(struct task *task)
{
    if (find_steps(task) != 0) {
        return -1;
    }
    const struct steps *steps = task->steps;
    if (steps == NULL || steps->lowered == Py_None || task->has_tried_lowering ||
        task->call->n_inputs != steps->n_inputs) {
        return 0;
    }
    task->has_tried_lowering = true;
    PyObject *parameters =
        streams_await_no_capture() == 0 ? bytes_of(task->arguments.parameters) : NULL;
    int is_done =
        parameters != NULL ? binding_truth(CALL(steps->lowered, task->address, parameters)) : -1;
    Py_XDECREF(parameters);
    return is_done;
}

static int make_registers(struct task *task, size_t count)
{
    task->registers = binding_allocate(count, sizeof *task->registers);
    task->n_registers = task->registers != NULL ? count : 0;
    return task->registers != NULL ? 0 : -1;
}

static void drop_registers(struct task *task)
{
    while (task->n_registers != 0) {
        task->n_registers--;
        Py_CLEAR(task->registers[task->n_registers]);
    }
    PyMem_Free(task->registers);
    task->registers = NULL;
}

/* Takes the reference to a tuple, which may be NULL, and puts its items in registers. */
static int fill(PyObject **registers, size_t count, PyObject *tuple)
{
    if (tuple == NULL) {
        return -1;
    }
    bool fits = PyTuple_Check(tuple) && (size_t)PyTuple_Size(tuple) == count;
    for (size_t i = 0; fits && i < count; i++) {
        registers[i] = Py_NewRef(PyTuple_GetItem(tuple, (Py_ssize_t)i));
    }
    Py_DECREF(tuple);
    if (!fits) {
        PyErr_Format(PyExc_ValueError, "the task's arguments lack a tuple of %zu values", count);
    }
    return fits ? 0 : -1;
}

static PyObject *load_parameters(struct task *task)
{
    struct span pickle = task->arguments.parameters;
    if (task->arguments.are_parameters_stored) {
        return PyObject_CallFunction(helpers.read_stored, "Oi", task, -1);
    }
    return pickle.size != 0 ? plain_value_load(pickle) : PyTuple_New(0);
}

static int convert(PyObject **value, PyTypeObject *type)
{
    if (Py_TYPE(*value) == type) {
        return 0;
    }
    PyObject *given = *value;
    *value = CALL((PyObject *)type, given);
    Py_DECREF(given);
    return *value != NULL ? 0 : -1;
}

static int load_call(struct task *task)
{
    if (make_registers(task, N_CALL_REGISTERS) != 0 ||
        fill(task->registers, CALL_RESULT, load_parameters(task)) != 0 ||
        convert(&task->registers[CALL_ARGUMENTS], &PyTuple_Type) != 0 ||
        convert(&task->registers[CALL_KEYWORDS], &PyDict_Type) != 0) {
        return -1;
    }
    task->function = Py_NewRef(task->registers[CALL_FUNCTION]);
    return 1;
}

/* Sets `task->steps`, and returns the constants that have been unpickled with them. */
static PyObject *load_steps(struct task *task)
{
    PyObject *loaded = CALL(helpers.load_program, task);
    PyObject *steps = NULL;
    PyObject *constants = NULL;
    if (loaded != NULL && PyArg_UnpackTuple(loaded, "load_program", 2, 2, &steps, &constants) &&
        steps_cast(steps) != NULL) {
        task->steps = (struct steps *)Py_NewRef(steps);
    }
    constants = task->steps != NULL ? Py_NewRef(constants) : NULL;
    Py_XDECREF(loaded);
    return constants;
}

static int read_inputs(struct task *task, PyObject **registers)
{
    const struct steps *steps = task->steps;
    bool has_layouts = PyTuple_Size(steps->layouts) != 0;
    for (size_t i = 0; i < steps->n_inputs; i++) {
        PyObject *layout = has_layouts ? PyTuple_GetItem(steps->layouts, (Py_ssize_t)i) : Py_None;
        registers[i] = inputs_read(task, i, layout);
        if (registers[i] == NULL) {
            return -1;
        }
    }
    return 0;
}

/* Takes the reference to `constants`, which are NULL unless they have just been unpickled. */
static int fill_registers(struct task *task, PyObject *constants)
{
    const struct steps *steps = task->steps;
    if (make_registers(task, steps_count_registers(steps)) != 0) {
        Py_XDECREF(constants);
        return -1;
    }
    if (constants == NULL) {
        constants =
            steps->renew == Py_None ? Py_NewRef(steps->constants) : CALL(steps->renew, task);
    }
    PyObject **inputs = task->registers + steps->n_constants;
    if (fill(task->registers, steps->n_constants, constants) != 0 ||
        read_inputs(task, inputs) != 0 ||
        fill(inputs + steps->n_inputs, steps->n_parameters, load_parameters(task)) != 0) {
        return -1;
    }
    size_t n_steps = steps->n_steps;
    PyObject *last =
        n_steps != 0 ? task->registers[steps->operands[steps->steps[n_steps - 1].first]] : NULL;
    task->function = Py_NewRef(last != NULL ? last : Py_None);
    return 1;
}

static int load_program(struct task *task)
{
    if (find_steps(task) != 0) {
        return -1;
    }
    PyObject *constants = task->steps == NULL ? load_steps(task) : NULL;
    int is_lowered = task->steps != NULL ? evaluation_try_lowered(task) : -1;
    if (is_lowered != 0) {
        Py_XDECREF(constants);
        return is_lowered < 0 ? -1 : 0;
    }
    return fill_registers(task, constants);
}

/* Fills the registers. Returns 1 if there are steps to run, and 0 if kernels do the work. */
static int load(struct task *task)
{
    if (helpers_find_hook(names.preparations) != NULL &&
        discard(PyObject_CallNoArgs(helpers.prepare)) != 0) {
        return -1;
    }
    if (streams_reset(task) != 0 || streams_fork(task) != 0) {
        return -1;
    }
    int outcome = task->arguments.digest.size != 0 ? load_program(task) : load_call(task);
    inputs_forget_values(task);
    task->is_inspection =
        outcome == 1 && (PyObject *)Py_TYPE(task->function) == helpers.inspection_type;
    return outcome;
}

/* After a failure it may be called again, and goes on from the step that failed. */
static int apply(struct task *task)
{
    PyObject **registers = task->registers;
    int status = 0;
    if (task->steps != NULL) {
        status = steps_run(task->steps, registers, &task->next_step);
    } else if (registers[CALL_RESULT] == NULL) {
        registers[CALL_RESULT] = helpers_resolve(PyObject_Call(
            registers[CALL_FUNCTION], registers[CALL_ARGUMENTS], registers[CALL_KEYWORDS]));
        status = registers[CALL_RESULT] != NULL ? 0 : -1;
    }
    task->order = TASK_UNORDERED;
    return status;
}

/* Passes `error` unless that is NULL. Returns the answer's truth, or 0 without an observer. */
static int tell_observer(struct task *task, PyObject *method, PyObject *error)
{
    PyObject *observer = helpers_find_hook(names.observer);
    return observer != NULL
               ? binding_truth(PyObject_CallMethodObjArgs(observer, method, task, error, NULL))
               : 0;
}

/* Runs the steps, and a failed one as often as the observer asks. A step may install that. */
static int apply_observed(struct task *task, bool has_steps)
{
    int repeats = 1;
    while (repeats == 1 && tell_observer(task, names.enter, NULL) >= 0) {
        if (!has_steps || apply(task) == 0) {
            return tell_observer(task, names.leave, Py_None) < 0 ? -1 : 0;
        }
        PyObject *error = helpers_take_exception();
        repeats = tell_observer(task, names.leave, error);
        if (repeats == 0) {
            helpers_restore_exception(error);
        } else {
            Py_DECREF(error);
        }
    }
    return -1;
}

/* Empties the registers, so that nothing of the task's refers to the results but the list. */
static PyObject *take_results(struct task *task)
{
    static const size_t of_call[] = {CALL_RESULT};
    const size_t *outputs = task->steps != NULL ? task->steps->outputs : of_call;
    size_t count = task->steps != NULL ? task->steps->n_outputs : 1;
    PyObject *results = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; results != NULL && i < count; i++) {
        PyList_SetItem(results, (Py_ssize_t)i, Py_NewRef(task->registers[outputs[i]]));
    }
    Py_CLEAR(task->function);
    drop_registers(task);
    inputs_forget_values(task);
    return results;
}

static PyObject *take_item(PyObject *list, Py_ssize_t index)
{
    PyObject *item = Py_NewRef(PyList_GetItem(list, index));
    PyList_SetItem(list, index, Py_NewRef(Py_None));
    return item;
}

static int refuse_count(const struct task *task, const char *comparison)
{
    PyErr_Format(PyExc_ValueError, "the task has %s results than its %zu outputs", comparison,
                 task->call->n_outputs);
    return -1;
}

static int store_list(struct task *task, PyObject *results)
{
    size_t count = (size_t)PyList_Size(results);
    if (count != task->call->n_outputs) {
        return refuse_count(task, count < task->call->n_outputs ? "fewer" : "more");
    }
    for (task->output = 0; (size_t)task->output < count; task->output++) {
        if (outputs_store(task, take_item(results, task->output)) != 0) {
            return -1;
        }
    }
    return 0;
}

/* Each item is stored before the next one is made. */
static int store_iterated(struct task *task, PyObject *iterator)
{
    for (task->output = 0;; task->output++) {
        PyObject *item = PyIter_Next(iterator);
        task->order = TASK_UNORDERED;
        bool is_complete = (size_t)task->output == task->call->n_outputs;
        if (item == NULL && PyErr_Occurred() != NULL) {
            return -1;
        }
        if (item == NULL) {
            return is_complete ? 0 : refuse_count(task, "fewer");
        }
        if (is_complete) {
            Py_DECREF(item);
            return refuse_count(task, "more");
        }
        if (outputs_store(task, item) != 0) {
            return -1;
        }
    }
}

/* Takes the reference to the iterable, since a container would keep its items from staying live. */
static int store_spread(struct task *task, PyObject *iterable)
{
    bool is_lazy = PyIter_Check(iterable) != 0;
    PyObject *items = is_lazy ? Py_NewRef(iterable) : PySequence_List(iterable);
    Py_DECREF(iterable);
    if (items == NULL) {
        return -1;
    }
    int status = is_lazy ? store_iterated(task, items) : store_list(task, items);
    Py_DECREF(items);
    return status;
}

static int store(struct task *task)
{
    PyObject *results = take_results(task);
    if (results == NULL) {
        return -1;
    }
    int status = task->steps != NULL && task->steps->spreads
                     ? store_spread(task, take_item(results, 0))
                     : store_list(task, results);
    Py_DECREF(results);
    return status == 0 ? outputs_join(task) : -1;
}

/* A module that the task has imported may keep its frames: see _worker/frames.py. */
static int clear_frames(int status)
{
    PyObject *error = status != 0 ? helpers_take_exception() : NULL;
    int cleared = discard(CALL(helpers.clear_frames, PyEval_GetFrame()));
    if (error != NULL) {
        helpers_restore_exception(error);
    }
    return status != 0 ? status : cleared;
}

int evaluation_run(struct task *task)
{
    if (!task->is_task || task->has_run) {
        PyErr_SetString(PyExc_RuntimeError, "only a task can be run, and only once");
        return -1;
    }
    task->has_run = true;
    PyObject *modules = PyImport_GetModuleDict();
    Py_ssize_t n_modules = PyDict_Size(modules);
    int has_steps = load(task);
    int status = has_steps >= 0 ? apply_observed(task, has_steps == 1) : -1;
    if (status == 0 && has_steps == 1) {
        status = store(task);
    }
    return PyDict_Size(modules) != n_modules ? clear_frames(status) : status;
}

void evaluation_clear(struct task *task)
{
    Py_CLEAR(task->function);
    drop_registers(task);
    Py_CLEAR(task->steps);
}
