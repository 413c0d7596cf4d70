"""Where the libraries may differ. docs/pytorch.md and docs/autograd.md list the same things.

Each rule looks at a statement after which they do differ, and says whether it is the cause. Its
`step` is the Comparison. The program then ends, since the two states no longer match.
"""

import re

from peers.programs.interpreter import is_pass, overlaps_itself

STOPS_REQUIRING_GRAD = r"requires_grad_\(False\)|detach_\(\)"
RULES = []


def rule(function):
    RULES.append(function)
    return function


def explain(step):
    """The name of the first rule that applies, or None."""
    return next((applies.__name__ for applies in RULES if applies(step)), None)


def only_pytorch_raises(step, *phrases):
    return step.our_error is None and any(text in str(step.their_error) for text in phrases)


def only_varlib_raises(step, phrase):
    return step.their_error is None and phrase in str(step.our_error)


def operands(step):
    """varlib's values for the names in the statement."""
    variables = step.ours.variables
    return [variables[name] for name in re.findall(r"v\d+", step.statement) if name in variables]


def is_watched(step, name):
    """Whether the variable has a hook, retains its gradient, or is an input of this pass."""
    is_input = re.search(rf"grad\(.*?, \[(v\d+, )?{name}\b", step.statement)
    return is_input or step.follows(rf"{name}\.(register_hook|retain_grad)|inputs=.*{name}\b")


# varlib goes on where PyTorch refuses.


@rule
def fewer_values_are_saved(step):
    """The gradients must then be those that PyTorch finds when it keeps copies of everything."""
    needs_a_value = only_pytorch_raises(step, "modified by an inplace operation", "a second time")
    return needs_a_value and step.agrees_when_pytorch_keeps_everything()


@rule
def inference_results_are_ordinary(step):
    """PyTorch records no op on one, and refuses a write only once it has made it."""
    if step.kind == "requires_grad":
        variables = map(step.theirs.variables.get, re.findall(r"v\d+", step.statement))
        return any(x is not None and x.is_inference() for x in variables)
    return "nference tensor" in str(step.their_error)


@rule
def view_of_a_former_leaf_is_writable(step):
    refused = only_pytorch_raises(step, "a view of a leaf Variable")
    return refused and step.follows(STOPS_REQUIRING_GRAD)


@rule
def former_leaf_gets_no_gradient(step):
    if step.kind == "presence" and step.name in (f"kept {key}" for key in step.theirs.kept):
        key = step.name.removeprefix("kept ")
        return step.follows(STOPS_REQUIRING_GRAD) and step.follows(f"post_accumulate.*'{key}'")
    return only_pytorch_raises(step, "moved into the graph interior")


@rule
def saved_piece_of_a_split_follows_its_base(step):
    return is_pass(step.statement) and only_pytorch_raises(step, "has been modified inplace")


@rule
def any_view_can_be_rearranged(step):
    rearranges = re.search(r"(transpose|squeeze)_\(", step.statement)
    return rearranges and only_pytorch_raises(step, "being modified inplace", "a view of a leaf")


@rule
def whole_view_can_take_its_first_history(step):
    """PyTorch takes the view for a leaf in the second half of `view[...] += x`."""
    is_augmented = re.search(r"\] [+*]= ", step.statement)
    refused = only_pytorch_raises(step, "a leaf Variable that requires grad is being used")
    return is_augmented and refused and not operands(step)[0].is_leaf


@rule
def detached_value_serves_first_derivatives(step):
    refused = only_pytorch_raises(step, "saved tensor that has been detached in-place")
    return refused and step.agrees_when_pytorch_keeps_everything()


@rule
def unrecorded_view_can_be_differentiated_by(step):
    """PyTorch says that it requires grad, and yet never uses it."""
    views = (name for name, x in step.theirs.variables.items() if x._base is not None and x.is_leaf)
    return is_pass(step.statement) and any(
        is_watched(step, name) and not step.follows(rf"{name}\.requires_grad_") for name in views
    )


@rule
def copy_takes_a_gradient_without_its_history(step):
    refused = "deepcopy" in step.statement and only_pytorch_raises(step, "graph leaves")
    return refused and operands(step)[1].is_leaf


@rule
def pytorch_fails_its_own_assertion(step):
    return only_pytorch_raises(step, "INTERNAL ASSERT FAILED")


# varlib refuses where PyTorch goes on.


@rule
def self_overlapping_target_is_refused(step):
    return only_varlib_raises(step, "several of its elements share one memory location")


@rule
def as_strided_must_stay_within_its_input(step):
    """The same holds for a write to a view of a base that overlaps itself."""
    is_strided = "as_strided" in step.statement and only_varlib_raises(step, "cannot track")
    return is_strided or only_varlib_raises(step, "which overlaps itself")


@rule
def values_are_saved_for_an_unrecorded_view(step):
    """It gets a gradient in varlib alone, so PyTorch has no need of them."""
    needs_a_value = any(only_varlib_raises(step, text) for text in ("modified by", "second time"))
    return needs_a_value and step.has_had_unrecorded_view


@rule
def function_that_wrote_to_a_view_frees_its_values(step):
    is_freed = only_varlib_raises(step, "TanhInPlaceBackward has freed")
    return is_freed and step.follows("create_graph") and bool(step.bypassed_views)


# Both go on.


@rule
def failed_pass_retains_nothing(step):
    """PyTorch has marked the inputs that come before the one that it refuses."""
    failed = " ".join(step.program[position] for position in step.failed_passes)
    marked = [step.theirs.variables.get(name) for name in re.findall(r"inputs=\[(v\d+)", failed)]
    owner = step.theirs.variables.get(step.owner)
    return step.kind == "presence" and owner is not None and any(x is owner for x in marked)


@rule
def hook_applies_to_every_gradient_asked_for(step):
    """PyTorch's autograd.grad skips an input's hooks if another input lies behind it."""
    asked = re.search(r"\[(v\d+), (v\d+)\] = .*grad\(.*?, \[(v\d+), (v\d+)\]", step.statement)
    if step.kind not in ("values", "requires_grad") or not asked or step.name not in asked.groups():
        return False
    x = step.ours.variables[asked[3] if step.name == asked[1] else asked[4]]
    return not x.is_leaf and bool(x.backward_hooks)


@rule
def replaced_data_ends_a_view(step):
    """PyTorch goes on sending gradients through the base, whose memory the view has left."""
    moved = re.findall(r"(v\d+)\.data = v\d+$", "\n".join(step.program), re.MULTILINE)
    views = map(step.theirs.variables.get, moved)
    return step.has_had_severed_view or any(x is not None and x._base is not None for x in views)


@rule
def gradient_has_the_present_dtype_and_shape(step):
    """After `.data =` or an op like unsqueeze_, PyTorch's can have the former ones."""
    owners = (x for x in step.theirs.variables.values() if x.is_leaf or x.retains_grad)
    return is_pass(step.statement) and any(
        x.grad is not None and (x.grad.dtype, x.grad.shape) != (x.dtype, x.shape) for x in owners
    )


@rule
def integers_never_require_grad(step):
    """PyTorch's do, once fill_ or an index has given them a value that does."""
    variables = step.theirs.variables.values()
    if only_pytorch_raises(step, "is being modified inplace"):
        return not operands(step)[0].is_floating_point()
    return any(x.requires_grad and not x.is_floating_point() for x in variables)


@rule
def zero_gradient_may_require_grad_or_not(step):
    """Where only one library's gradient has a history, all its derivatives must be zero."""
    if step.kind != "requires_grad" or "create_graph" not in step.statement:
        return False
    for side in (step.ours, step.theirs):
        if (x := eval(step.name, {}, side.variables)).requires_grad:
            inputs = [y for y in side.variables.values() if y.requires_grad and y.is_leaf]
            loss = side.words["loss"](x)
            slopes = inputs and side.words["torch"].autograd.grad(loss, inputs, allow_unused=True)
            return not any(slope is not None and slope.any() for slope in slopes)
    return False


@rule
def retained_gradient_follows_a_rearrangement(step):
    """PyTorch goes on retaining, and showing hooks, the gradient of what the variable was."""
    if step.kind == "error":
        return False
    key = step.name.removeprefix("kept ")
    hooked = re.search(rf"(v\d+)\.register_hook.*'{key}'", "\n".join(step.program))
    x = step.theirs.variables.get(step.owner)
    is_retained = step.name != step.owner and x is not None and x.retains_grad
    name = hooked[1] if hooked else is_retained and step.owner
    return name and step.follows(rf"{name}\.(transpose|squeeze|unsqueeze)_\(")


@rule
def detached_variable_retains_nothing(step):
    is_detached = step.name != step.owner and f"{step.owner}.detach_()" in step.program
    return is_detached and step.follows(rf"{step.owner}\.retain_grad|inputs=.*{step.owner}\b")


@rule
def as_strided_passes_nothing_to_the_gaps_of_its_input(step):
    """Nor does it in PyTorch, except through a write to the result."""
    variables = step.theirs.variables
    made = re.findall(r"(v\d+) = (v\d+)\.as_strided\(\(", "\n".join(step.program))
    inputs = [variables.get(source) for view, source in made if view in step.bypassed_views]
    has_gaps = any(x is not None and x.clone().stride() != x.stride() for x in inputs)
    return step.kind == "values" and is_pass(step.statement) and has_gaps


@rule
def detached_variable_loses_its_hooks(step):
    if step.kind != "presence" or step.name.removeprefix("kept ") not in step.theirs.kept:
        return False
    key = step.name.removeprefix("kept ")
    return re.search(
        rf"(v\d+)\.register_hook.*'{key}'(?s:.*)\b\1\.detach_", "\n".join(step.program)
    )


@rule
def unrecorded_view_made_a_leaf_gets_earlier_gradients(step):
    x = step.theirs.variables.get(step.owner)
    is_view = step.name != step.owner and x is not None and x._base is not None
    return (
        is_view
        and step.has_had_unrecorded_view
        and f"{step.owner}.requires_grad_()" in step.program
    )


@rule
def view_can_stop_requiring_grad(step):
    """In PyTorch, one without a history requires grad for as long as its base does."""
    return step.kind == "requires_grad" and step.statement == f"{step.name}.requires_grad_(False)"


@rule
def view_that_was_made_a_leaf_stays_one(step):
    """In varlib it is also the base of its own views."""
    ours = step.ours.variables.get(step.owner)
    if step.name != step.owner and ours is not None and ours._base is not None and ours.is_leaf:
        views = (x for x in step.ours.variables.values() if x._base is ours)
        return any(x._version for x in views)
    if step.kind not in ("is_leaf", "requires_grad") or ours is None or ours._base is None:
        return False
    is_made_a_leaf = ours.is_leaf and step.follows(rf"{step.name}\.requires_grad_\(\)")
    return is_made_a_leaf or ours._base._base is not None


@rule
def view_keeps_its_node(step):
    """At a write that does not go through the base, PyTorch forgets how a view was made.

    That shows in the view's hooks, and in the gradient with respect to it.
    """
    return is_pass(step.statement) and any(is_watched(step, name) for name in step.bypassed_views)


@rule
def view_outlasts_the_history_of_its_base(step):
    """After base.detach_() and a write, in either order, the view may have another history."""
    variables = step.theirs.variables
    if re.search(STOPS_REQUIRING_GRAD, step.statement) and step.kind in (
        "requires_grad",
        "is_leaf",
    ):
        view = variables[step.owner]
        return view._version > 0 and view._base is variables[step.statement.partition(".")[0]]
    detached = [x for name, x in variables.items() if f"{name}.detach_()" in step.program]
    bases = [x._base for x in variables.values() if not x.is_leaf and x._version]
    return is_pass(step.statement) and any(x is base for x in detached for base in bases)


@rule
def arguments_of_a_pass_are_never_changed(step):
    """PyTorch adds to a `grad` in place even while that is a seed or an output."""
    if step.kind not in ("values", "requires_grad") or "backward(" not in step.statement:
        return False
    if step.owner not in step.theirs.variables or not step.follows(r"= v\d+\.grad$"):
        return False
    storage = eval(step.name, {}, step.theirs.variables).untyped_storage()
    arguments = map(step.theirs.variables.get, re.findall(r"v\d+", step.statement))
    return any(x is not None and x.untyped_storage() is storage for x in arguments)


@rule
def dirty_variable_keeps_its_gradient(step):
    is_dirty = re.match(rf"(AddInto|TanhInPlace)\.apply\({step.owner}\b", step.statement)
    return step.kind == "presence" and is_dirty and step.theirs.variables[step.owner].grad is None


@rule
def layout_is_open_where_operands_disagree(step):
    if step.kind != "strides" or f"{step.name} = " not in step.statement:
        return False
    sources = operands(step)[1:]
    return any(map(overlaps_itself, sources)) or len({x.stride() for x in sources}) > 1
