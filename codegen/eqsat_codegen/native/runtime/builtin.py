"""The function that Python calls: it checks the guards, makes the outputs, runs the plan and builds the result."""

from eqsat_codegen.native.runtime.cpython import (
    C_ARRAY,
    OWNS_DATA,
    SWAPPED,
    TRACE_DOMAIN,
    WRITEABLE,
    Box,
    NdArray,
    Object,
)
from eqsat_codegen.native.runtime.driver import (
    ABANDONED,
    FINISHED,
    FIRST_ARGUMENT,
    PROCESS,
    RAISED,
    Layout,
    Plan,
    run_plan,
)
from eqsat_codegen.native.runtime.language import WORD, C, Int32, Record, Words, address, c_int, routine, stack
from eqsat_codegen.native.runtime.memory import allocate, release

# What a check asks.
ARRAY, SAME, BOXED, INTEGER, EQUAL, SAME_BITS, TUPLE_ITEMS, LIST_ITEMS, ENTRIES, ALIAS, PARTS = range(11)
DICT_ITEM, CELL, GETTER = range(3)  # where a part is found
SLOT, SCALAR, VALUE, TUPLE, LIST, MADE = range(6)  # what a form gives
PY_EQ = 2


class Check(Record):
    asks: int
    type: int
    expected: int  # an object, or 0 for none at all
    argument: int
    children: "Check"
    count: int
    source: int  # where the check of a part finds it
    key: int


class Form(Record):
    gives: int
    which: int
    children: "Form"
    count: int


class Entry(Record):
    plan: Plan
    checks: Check
    check_count: int
    held: Words
    held_checks: Check
    held_count: int
    form: Form
    miss: int


class Frame(Record):
    """One call's state. Each table is indexed as the bases are."""

    plan: Plan
    bases: Words
    objects: Words
    integers: Words  # the values of Python's ints, which hold no plain word to point at


class Overflow(Record):
    sign: Int32


@routine
def enter(owner: int, args: Words, count: int, keywords: int) -> int:
    """A METH_FASTCALL | METH_KEYWORDS function. Its `self` is a tuple that starts with an array holding the Entry."""
    entry = Entry(NdArray(C.PyTuple_GetItem(owner, 0)).data)
    plan = entry.plan
    first_output = FIRST_ARGUMENT + plan.argument_count
    end = first_output + plan.output_count
    frame = Frame(stack(Frame.record_bytes))
    frame.plan = plan
    frame.bases = Words(stack(WORD * end))
    frame.objects = Words(stack(WORD * end))
    frame.integers = Words(stack(WORD * first_output))
    if keywords or count != entry.check_count or not admits(entry, args, frame):
        return C.PyObject_Vectorcall(entry.miss, args, count, keywords)
    # Another thread may drop the last other reference to a captured array while this one runs.
    for k in range(FIRST_ARGUMENT, first_output):
        C.Py_IncRef(frame.objects[k])
    made = first_output
    while made < end:
        output = new_array(plan.outputs[made - first_output])
        if not output:
            break
        frame.objects[made] = output
        frame.bases[made] = output.data
        made += 1
    outcome = run_plan(plan, frame.bases) if made == end else RAISED
    result = build(entry.form, frame) if outcome == FINISHED else 0
    for k in range(FIRST_ARGUMENT, made):
        C.Py_DecRef(frame.objects[k])
    return C.PyObject_Vectorcall(entry.miss, args, count, keywords) if outcome == ABANDONED else result


@routine
def admits(entry: Entry, args: Words, frame: Frame) -> int:
    for k in range(entry.check_count):
        if not passes(entry.checks[k], Object(args[k]), frame):
            return False
    for k in range(entry.held_count):
        if not passes(entry.held_checks[k], Object(entry.held[k]), frame):
            return False
    for k in range(frame.plan.argument_count):
        if frame.plan.arguments[k].written and overlaps_another(k, frame):
            return False
    return True


@routine
def passes(check: Check, value: Object, frame: Frame) -> int:
    """Whether an object passes a check. One that feeds an argument is noted in the frame."""
    slot = FIRST_ARGUMENT + check.argument
    if check.asks == SAME:
        return value == check.expected
    if check.asks == ALIAS:
        return value == frame.objects[slot]
    if check.asks == PARTS:
        return value and (value == check.expected or value.type == check.type) and parts_pass(check, value, frame)
    if not value or value.type != check.type:
        return False
    if check.asks == ARRAY:
        frame.objects[slot] = value
        frame.bases[slot] = NdArray(value).data
        return has_layout(NdArray(value), frame.plan.arguments[check.argument])
    if check.asks == BOXED:
        frame.objects[slot] = value
        frame.bases[slot] = address(Box(value).contents)
        return True
    if check.asks == INTEGER:
        overflow = Overflow(stack(WORD))
        frame.objects[slot] = value
        frame.integers[slot] = C.PyLong_AsLongLongAndOverflow(value, overflow)
        frame.bases[slot] = address(frame.integers[slot])
        return not overflow.sign
    if check.asks == EQUAL:
        return c_int(C.PyObject_RichCompareBool(value, check.expected, PY_EQ)) == 1
    if check.asks == SAME_BITS:
        return not c_int(C.memcmp(address(Box(value).contents), address(Box(check.expected).contents), check.count))
    return C.PyObject_Size(value) == check.count and members_pass(check, value, frame)


@routine
def members_pass(check: Check, container: Object, frame: Frame) -> int:
    cursor = Words(stack(3 * WORD))  # a position, a key and a value
    cursor[0] = 0
    for k in range(check.count):
        if check.asks == ENTRIES:
            C.PyDict_Next(container, cursor, address(cursor[1]), address(cursor[2]))
            if not passes(check.children[check.count + k], Object(cursor[1]), frame):
                return False
        else:
            cursor[2] = C.PyList_GetItem(container, k) if check.asks == LIST_ITEMS else C.PyTuple_GetItem(container, k)
        if not passes(check.children[k], Object(cursor[2]), frame):
            return False
    return True


@routine
def parts_pass(check: Check, whole: Object, frame: Frame) -> int:
    for k in range(check.count):
        part = check.children[k]
        found = 0
        if part.source == DICT_ITEM:
            found = C.PyDict_GetItem(whole, part.key)
        elif part.source == CELL:
            found = Box(whole).contents
        else:
            found = C.PyObject_CallOneArg(part.key, whole)
            if not found:
                C.PyErr_Clear()
        passed = found == part.expected if part.asks == SAME else passes(part, Object(found), frame)
        if part.source == GETTER:
            C.Py_DecRef(found)
        if not passed:
            return False
    return True


@routine
def has_layout(array: NdArray, layout: Layout) -> int:
    number = array.descriptor.type_number
    if (number != layout.type_number and number != layout.other_type_number) or array.rank != layout.rank:
        return False
    if array.descriptor.byte_order == SWAPPED:
        return False
    for axis in range(layout.rank):
        extent = layout.shape[axis]
        if array.shape[axis] != extent or (
            array.strides[axis] != layout.strides[axis] and extent > 1 and layout.highest
        ):
            return False
    return not layout.written or array.flags & WRITEABLE


@routine
def overlaps_another(number: int, frame: Frame) -> int:
    layouts = frame.plan.arguments
    starts = Words(address(frame.bases[FIRST_ARGUMENT]))
    for k in range(frame.plan.argument_count):
        low = max(starts[k] + layouts[k].lowest, starts[number] + layouts[number].lowest)
        if k != number and low < min(starts[k] + layouts[k].highest, starts[number] + layouts[number].highest):
            return True
    return False


@routine
def new_array(layout: Layout) -> NdArray:
    block = allocate(layout.highest)
    if not block:
        return NdArray(C.PyErr_NoMemory())
    C.Py_IncRef(layout.descriptor)
    array = NdArray(
        C.PyArray_NewFromDescr(
            PROCESS.ndarray, layout.descriptor, layout.rank, layout.shape, layout.strides, block, C_ARRAY, 0
        )
    )
    if not array:
        release(block)
        return array
    C.Py_IncRef(PROCESS.allocator)
    array.allocator = PROCESS.allocator
    array.flags = Int32(array.flags | OWNS_DATA)
    C.PyTraceMalloc_Track(TRACE_DOMAIN, block, layout.highest)
    return array


@routine
def build(form: Form, frame: Frame) -> int:
    """A new reference to the result, or 0 with an exception set."""
    if form.gives < TUPLE:
        value = form.which if form.gives == VALUE else frame.objects[form.which]
        C.Py_IncRef(value)
        return C.PyArray_Return(value) if form.gives == SCALAR else value
    sequence = C.PyTuple_New(form.count) if form.gives == TUPLE else C.PyList_New(form.count)
    for k in range(form.count if sequence else 0):
        member = build(form.children[k], frame)
        if not member:
            C.Py_DecRef(sequence)
            return 0
        if form.gives == TUPLE:
            C.PyTuple_SetItem(sequence, k, member)
        else:
            C.PyList_SetItem(sequence, k, member)
    if sequence and form.gives == MADE:
        made = C.PyObject_CallOneArg(form.which, sequence)
        C.Py_DecRef(sequence)
        return made
    return sequence
