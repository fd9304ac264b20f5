"""Generators for variables. A graph gives each its first value, and then uses it."""

from tests.differential.tensorflow.indexing import indices, tuples
from tests.differential.tensorflow.layout import strided_index
from tests.differential.tensorflow.model import generates

_REFERENCE_OPS = """
    Assign AssignAdd AssignSub IsVariableInitialized RefIdentity ScatterAdd ScatterSub
    ScatterUpdate Variable VariableV2
"""


class Variable:
    """A variable of either kind. Each op on it waits for the one before."""

    def __init__(self, m, x):
        self.m, self.is_reference = m, m.op in _REFERENCE_OPS.split()
        op = "VariableV2" if self.is_reference else "VarHandleOp"
        shape = m.draw.pick(
            x.shape, None, x.shape if self.is_reference else [None] * x.ndim
        )
        op = "Variable" if m.op == "Variable" else op
        self.handle = m.add(op, dtype=x.dtype, shape=shape, shared_name="v")
        # A read that does not fit the declared shape would break the rest of a graph.
        self.declares_shape = shape == x.shape
        self.dtype, self.last = x.dtype, []

    def use(self, op, *inputs, **attributes):
        attributes = {"dtype": self.dtype, "after": self.last} | attributes
        self.last = [self.m.add(op, self.handle, *inputs, **attributes)]
        return self.last[0]

    def assign(self, x, **attributes):
        op = "Assign" if self.is_reference else "AssignVariableOp"
        return self.use(op, x, **attributes)

    def read(self):
        return self.use("Snapshot" if self.is_reference else "ReadVariableOp")


def assigned(m, min_rank=0):
    """A variable with its first value, of a type that every update takes."""
    dtype = m.draw.pick("float32", "float32", "float64", "float16", "int32", "int64")
    x = m.draw.tensor(dtype, m.draw.shape(min_rank, 3))
    variable = Variable(m, x)
    variable.assign(x, validate_shape=False)
    return variable, x


@generates("""
    Assign AssignAdd AssignSub AssignVariableOp AssignAddVariableOp AssignSubVariableOp
""")
def assignment(m):
    variable, x = assigned(m)
    # The `read` of a reference shares its memory, so it shows what comes later.
    alias = [variable.use("Identity")] if variable.is_reference else []
    before = variable.read()
    value = m.draw.tensor(x.dtype, m.draw.spoil(x.shape, 0.15))
    is_checked = m.draw.chance() or variable.declares_shape
    done = variable.use(m.op, value, validate_shape=is_checked)
    return [before, variable.read(), *(m.Snapshot(y, after=[done]) for y in alias)]


@generates("Variable VariableV2 VarHandleOp ReadVariableOp")
def reading(m):
    """A branch assigns the variable, so that the read may find no value."""
    shape = m.draw.shape(low=m.op == "Variable")  # mlrt ignores that op's shape.
    x = m.draw.tensor(m.draw.pick("float32", "int64", "bool"), shape)
    variable = Variable(m, x)
    maybe_assign(m, variable, x, 0.85)
    return variable.read()


def maybe_assign(m, variable, x, chance):
    skipped, taken = m.Switch(x, m.ints(m.draw.chance(chance), bool))
    done = m.Identity(taken, after=[variable.assign(taken, validate_shape=False)])
    variable.last = m.Merge([skipped, done])[:1]


@generates("IsVariableInitialized VarIsInitializedOp")
def is_initialized(m):
    x = m.draw.tensor("float32", m.draw.shape(low=1))
    variable = Variable(m, x)
    if m.draw.chance(0.8):
        maybe_assign(m, variable, x, 0.5)
    return variable.use(m.op)


@generates("RefIdentity DisableCopyOnRead")
def passing(m):
    variable, _ = assigned(m)
    passed = variable.use(m.op)
    return m.Snapshot(passed) if variable.is_reference else variable.read()


@generates("VariableShape")
def shape_of(m):
    return assigned(m)[0].use(m.op, out_type=m.index_type())


@generates("ResourceGather")
def gather(m):
    variable, x = assigned(m, 1)
    batch_dims = m.draw.pick(0, m.draw.int(0, x.ndim - 1))
    shape = list(x.shape[:batch_dims]) + m.draw.shape(0, 2, high=3)
    picks = indices(m, shape, x.shape[batch_dims])
    return variable.use(m.op, picks, batch_dims=batch_dims)


@generates("ResourceGatherNd")
def gather_nd(m):
    variable, x = assigned(m, 1)
    return variable.use(m.op, tuples(m, x.shape)[0])


@generates("""
    ResourceScatterAdd ResourceScatterSub ResourceScatterUpdate ScatterAdd ScatterSub
    ScatterUpdate ResourceScatterNdAdd ResourceScatterNdUpdate
""")
def scatter(m):
    variable, x = assigned(m, 1)
    if "Nd" in m.op:
        places, shape = tuples(m, x.shape)
    else:
        places = indices(m, m.draw.shape(0, 2, high=3), x.shape[0])
        shape = [] if m.draw.chance(0.2) else places.shape + x.shape[1:]
    variable.use(m.op, places, m.draw.tensor(x.dtype, m.draw.spoil(shape, 0.08)))
    return variable.read()


@generates("ResourceStridedSliceAssign")
def slice_assignment(m):
    variable, x = assigned(m)
    vectors, masks, picked = strided_index(m, list(x.shape))
    value = m.draw.tensor(x.dtype, m.draw.spoil(picked, 0.03 * (0 not in picked)))
    variable.use(m.op, *vectors, value, **masks)
    return variable.read()
