"""Where the libraries may differ. docs/pytorch.md lists the same things.

Each rule names the kinds of mismatch that it can excuse. It then looks at the statement after which
the libraries differ, and says whether its difference reaches the variable or the gradient at fault.
Its `step` is the Comparison. The program then ends, since the two states no longer match.
"""

import re

from programs.interpreter import is_pass, names_in, offsets_of, overlaps_itself

THEY_RAISE, WE_RAISE = "only PyTorch raises", "only varlib raises"
GRADIENT = "values", "presence"  # a gradient that arrives in one library alone can show as either
STOPS_REQUIRING_GRAD = r"(v\d+)\.(?:requires_grad_\(False\)|detach_\(\))"
REARRANGED = r"(v\d+)\.(?:transpose|squeeze|unsqueeze)_\("
RETAINED = r"(v\d+)\.retain_grad", r"inputs=\[(v\d+)", r"inputs=\[v\d+, (v\d+)"
MISFIT = "match the broadcast shape", "must match the size", "out of bounds for storage"
RULES = {}


def rule(*kinds):
    def register(function):
        RULES[function] = kinds
        return function

    return register


def explain(step):
    """The name of the first rule that applies, or None."""
    return next((f.__name__ for f, kinds in RULES.items() if step.kind in kinds and f(step)), None)


def says(error, *phrases):
    return any(phrase in str(error) for phrase in phrases)


def operands(step):
    """varlib's values for the names in the statement."""
    variables = step.ours.variables
    return [variables[name] for name in names_in(step.statement) if name in variables]


def watched(step):
    """The variables that have a hook, retain their gradient, or are inputs of this pass."""
    inputs = step.with_aliases(step.inputs.values())
    return inputs | step.named_by(r"(v\d+)\.register_hook", *RETAINED)


def is_about_gradient_of(step, names):
    return bool(step.gradient_owners & names)


def is_about_gradient_behind(step, names):
    """Whether the pass takes the gradient that differs through one of these variables."""
    reached = names & step.sources_of(names_in(step.statement))
    return is_pass(step.statement) and is_about_gradient_of(step, step.sources_of(reached))


def refused_pass_reaches(step, names):
    return is_pass(step.statement) and bool(names & step.sources_of(names_in(step.statement)))


# varlib goes on where PyTorch refuses.


@rule(THEY_RAISE)
def fewer_values_are_saved(step):
    """The gradients must then be those that PyTorch finds when it keeps copies of everything."""
    needs_a_value = says(step.their_error, "modified by an inplace operation", "a second time")
    return needs_a_value and step.agrees_when_pytorch_keeps_everything()


@rule(THEY_RAISE, WE_RAISE, "requires_grad", "values")
def inference_results_are_ordinary(step):
    """PyTorch records no op on one, and refuses a write only once it has made it."""
    if step.kind == THEY_RAISE or (step.kind == "values" and step.their_error):
        return says(step.their_error, "nference tensor")
    made = {name for name, x in step.theirs.variables.items() if x.is_inference()}
    if step.kind == WE_RAISE:
        return step.target in made and says(step.our_error, "cannot detach a view")
    if step.kind == "values":
        return is_about_gradient_of(step, made)
    return bool(made & set(names_in(step.statement)) & step.sources_of([step.owner]))


@rule(THEY_RAISE)
def view_of_a_former_leaf_is_writable(step):
    former_leaves = step.named_by(STOPS_REQUIRING_GRAD)
    is_its_view = former_leaves & step.sources_of([step.target])
    return is_its_view and says(step.their_error, "a view of a leaf Variable")


@rule(THEY_RAISE, "presence")
def former_leaf_gets_no_gradient(step):
    """PyTorch still runs the hooks that follow accumulation, even if `grad` is None."""
    if says(step.their_error, "moved into the graph interior"):
        results = {name for name, x in step.ours.variables.items() if not x.is_leaf}
        return refused_pass_reaches(step, step.former_leaves & (results | step.deleted))
    hooked = step.named_by(r"(v\d+)\.register_post") & step.named_by(STOPS_REQUIRING_GRAD)
    if step.kind == THEY_RAISE:
        return says(step.their_error, "'NoneType'") and refused_pass_reaches(step, hooked)
    return step.name.startswith("kept") and is_about_gradient_of(step, hooked)


@rule(THEY_RAISE)
def saved_piece_of_a_split_follows_its_base(step):
    is_refused = says(step.their_error, "has been modified inplace")
    return is_refused and refused_pass_reaches(step, step.lost_views)


@rule(THEY_RAISE)
def any_view_can_be_rearranged(step):
    is_refused = says(step.their_error, "being modified inplace", "a view of a leaf")
    return is_refused and re.search(REARRANGED, step.statement)


@rule(THEY_RAISE)
def whole_view_can_take_its_first_history(step):
    """PyTorch takes the view for a leaf in the second half of `view[...] += x`."""
    is_augmented = re.search(r"\] [+*]= ", step.statement)
    is_refused = says(step.their_error, "a leaf Variable that requires grad is being used")
    return is_augmented and is_refused and not operands(step)[0].is_leaf


@rule(THEY_RAISE)
def detached_value_serves_first_derivatives(step):
    is_refused = says(step.their_error, "saved tensor that has been detached in-place")
    return is_refused and step.agrees_when_pytorch_keeps_everything()


@rule(THEY_RAISE, *GRADIENT)
def unrecorded_view_can_be_differentiated_by(step):
    """PyTorch says that it requires grad, and yet never uses it, even if it is made a leaf."""
    if step.kind == THEY_RAISE:
        is_unused = says(step.their_error, "not have been used", "does not require grad")
        return is_unused and step.unrecorded_views & step.with_aliases(step.inputs.values())
    # A pass that is asked for the view's gradient also visits what lies on the way there.
    asked = step.unrecorded_views & set(names_in(step.statement)) & watched(step)
    is_on_the_way = asked & step.sources_of(step.gradient_owners)
    return is_on_the_way or is_about_gradient_of(step, step.unrecorded_views)


@rule(THEY_RAISE)
def copy_takes_a_gradient_without_its_history(step):
    is_refused = "deepcopy" in step.statement and says(step.their_error, "graph leaves")
    return is_refused and operands(step)[1].is_leaf


@rule(THEY_RAISE)
def pytorch_fails_its_own_assertion(step):
    return says(step.their_error, "INTERNAL ASSERT FAILED")


# varlib refuses where PyTorch goes on.


@rule(WE_RAISE, "values")
def self_overlapping_target_is_refused(step):
    """So is a recorded write to a view of such a base. PyTorch may write and only then raise."""
    is_refused = says(step.our_error, "share one memory location", "which overlaps itself")
    if step.kind == "values":
        return is_refused and step.target in step.sources_of([step.owner])
    target = step.ours.variables.get(step.target)
    family = () if target is None else (target, target._base)
    return is_refused and any(overlaps_itself(x) for x in family if x is not None)


@rule(WE_RAISE)
def as_strided_must_stay_within_its_input(step):
    if "as_strided" not in step.statement or not says(step.our_error, "cannot track"):
        return False
    view, source = map(step.theirs.variables.get, names_in(step.statement)[:2])
    return overlaps_itself(source) or offsets_of(view).max() > offsets_of(source).max()


@rule(WE_RAISE)
def values_are_saved_for_an_unrecorded_view(step):
    """It gets a gradient in varlib alone, so PyTorch has no need of them."""
    needs_a_value = says(step.our_error, "modified by", "second time")
    return needs_a_value and refused_pass_reaches(step, step.unrecorded_views)


@rule(WE_RAISE)
def function_that_wrote_to_a_view_frees_its_values(step):
    written = step.named_by(r"TanhInPlace\.apply\((v\d+)") & step.bypassed_views
    is_freed = says(step.our_error, "TanhInPlaceBackward has freed")
    return is_freed and step.follows("create_graph") and refused_pass_reaches(step, written)


# Both go on.


@rule("presence")
def failed_pass_retains_nothing(step):
    """PyTorch has marked the inputs that come before the one that it refuses."""
    failed = " ".join(step.program[position] for position in step.failed_passes)
    marked = step.with_aliases(re.findall(r"inputs=\[(v\d+)", failed))
    return step.name.endswith(".grad") and is_about_gradient_of(step, marked)


@rule("values")
def failed_pass_stops_elsewhere(step):
    """The libraries visit nodes in different orders, which a name for some `grad` still shows."""
    is_a_grad = step.named_by(r"(v\d+) = v\d+\.grad(?!\.)") & step.sources_of([step.name])
    return is_a_grad and len(step.program) - 1 in step.failed_passes


@rule("values", "requires_grad")
def hook_applies_to_every_gradient_asked_for(step):
    """PyTorch's autograd.grad skips an input's hooks if another input lies behind it."""
    x = step.ours.variables.get(step.inputs.get(step.name))
    return len(step.inputs) == 2 and x is not None and not x.is_leaf and bool(x.backward_hooks)


@rule(THEY_RAISE, "requires_grad", *GRADIENT)
def replaced_data_ends_a_view(step):
    """PyTorch goes on sending gradients through the base, whose memory the view has left."""
    if step.kind == THEY_RAISE and is_pass(step.statement):
        return says(step.their_error, *MISFIT) and refused_pass_reaches(step, step.severed)
    if step.kind == THEY_RAISE:
        return says(step.their_error, " view") and step.severed & step.sources_of([step.target])
    if step.kind == "requires_grad" and not step.gradient_owners:
        return step.owner in step.severed
    return is_about_gradient_behind(step, step.severed)


@rule(THEY_RAISE, WE_RAISE, "dtype", "shape", *GRADIENT)
def gradient_has_the_present_dtype_and_shape(step):
    """After `.data =` or an op like unsqueeze_, PyTorch's can have the former ones."""
    stale = {
        name
        for name, x in step.theirs.variables.items()
        if (x.is_leaf or x.retains_grad) and x.grad is not None
        if (x.grad.dtype, x.grad.shape) != (x.dtype, x.shape)
    }
    if step.kind == THEY_RAISE:
        return says(step.their_error, *MISFIT) and refused_pass_reaches(step, stale)
    if step.kind == WE_RAISE:
        return says(step.our_error, "now has shape") and refused_pass_reaches(step, stale)
    return is_about_gradient_of(step, stale)


@rule(THEY_RAISE, "requires_grad", "presence")
def integers_never_require_grad(step):
    """PyTorch's do, once fill_ or an index has given them a value that does."""
    if step.kind == THEY_RAISE:
        is_refused = says(step.their_error, "is being modified inplace")
        return is_refused and not operands(step)[0].is_floating_point()
    x = step.theirs.variables.get(step.owner)
    return x is not None and x.requires_grad and not x.is_floating_point()


@rule("requires_grad")
def zero_gradient_may_require_grad_or_not(step):
    """Where only one library's gradient has a history, all its derivatives must be zero."""
    if not step.gradient_owners or "create_graph" not in step.statement:
        return False
    for side in (step.ours, step.theirs):
        if (x := eval(step.name, {}, side.variables)).requires_grad:
            inputs = [y for y in side.variables.values() if y.requires_grad and y.is_leaf]
            loss = side.words["loss"](x)
            grad = side.words["torch"].autograd.grad
            slopes = inputs and grad(loss, inputs, create_graph=True, allow_unused=True)
            return not any(slope is not None and slope.any() for slope in slopes)
    return False


@rule("shape", *GRADIENT)
def retained_gradient_follows_a_rearrangement(step):
    """PyTorch goes on retaining, and showing hooks, the gradient of what the variable was."""
    return is_about_gradient_of(step, step.named_by(REARRANGED) & watched(step))


@rule(*GRADIENT)
def detached_variable_loses_its_hooks_and_retains_nothing(step):
    return is_about_gradient_of(step, step.named_by(r"(v\d+)\.detach_\(") & watched(step))


@rule("values")
def as_strided_passes_nothing_to_the_gaps_of_its_input(step):
    """Nor does it in PyTorch, except through a write to the result."""
    made = re.findall(r"(v\d+) = (v\d+)\.as_strided\(\(", "\n".join(step.program))
    inputs = {view: step.theirs.variables.get(source) for view, source in made}
    views = {v for v, x in inputs.items() if x is not None and x.clone().stride() != x.stride()}
    return is_about_gradient_behind(step, views & step.bypassed_views)


@rule("requires_grad")
def view_can_stop_requiring_grad(step):
    """In PyTorch, one without a history requires grad for as long as its base does."""
    stopped = step.with_aliases([step.target]) & step.unrecorded_views
    return step.statement.endswith(".requires_grad_(False)") and step.name in stopped


@rule("is_leaf", "requires_grad", *GRADIENT)
def view_that_was_made_a_leaf_stays_one(step):
    """In varlib it is also the base of its own views."""
    ours = step.ours.variables
    made = step.named_by(r"(v\d+)\.requires_grad_\(\)") & ours.keys()
    leaves = {name for name in made if ours[name]._base is not None and ours[name].is_leaf}
    if step.kind in GRADIENT:
        return is_about_gradient_of(step, {name for name in leaves if ours[name]._version})
    base = ours[step.name]._base if step.name in ours else None
    return step.name in leaves or (base is not None and base._base is not None)


@rule(THEY_RAISE, *GRADIENT)
def view_keeps_its_node(step):
    """At a write that does not go through the base, PyTorch forgets how a view was made.

    That shows in the gradient with respect to the view, and behind a hook that changes it.
    """
    if step.kind == THEY_RAISE:
        is_unused = says(step.their_error, "not have been used")
        return is_unused and step.bypassed_views & step.with_aliases(step.inputs.values())
    edited = step.named_by(r"(v\d+)\.register_hook\(lambda g(?:: g \* 2|, fixed)")
    return is_about_gradient_of(step, step.bypassed_views & watched(step)) or (
        is_about_gradient_behind(step, step.bypassed_views & edited)
    )


@rule(WE_RAISE, "is_leaf", "requires_grad", *GRADIENT)
def view_outlasts_the_history_of_its_base(step):
    """After base.detach_() and a write, in either order, the view may have another history."""
    variables = step.theirs.variables
    bases = [variables.get(name) for name in step.named_by(STOPS_REQUIRING_GRAD)]
    views = {
        name
        for name, x in variables.items()
        if x._base is not None and x._version and any(x._base is base for base in bases)
    }
    if step.kind == WE_RAISE:
        return says(step.our_error, "not have been used") and views & set(step.inputs.values())
    if step.kind in GRADIENT:
        return is_about_gradient_behind(step, views)
    return step.name in views and re.search(STOPS_REQUIRING_GRAD, step.statement)


@rule("values", "requires_grad", "memory")
def arguments_of_a_pass_are_never_changed(step):
    """PyTorch adds to a `grad` in place even while that is a seed or an output."""
    if "backward(" not in step.statement or not step.gradient_owners or "kept" in step.name:
        return False
    storage = eval(step.name, {}, step.theirs.variables).untyped_storage()
    arguments = map(step.theirs.variables.get, names_in(step.statement))
    return any(x is not None and x.untyped_storage() is storage for x in arguments)


@rule("presence")
def dirty_variable_keeps_its_gradient(step):
    is_dirty = re.match(r"(AddInto|TanhInPlace)\.apply", step.statement)
    is_lost = is_dirty and step.theirs.variables[step.target].grad is None
    return is_lost and is_about_gradient_of(step, {step.target})


@rule("strides")
def layout_is_open_where_operands_disagree(step):
    sources = operands(step)[1:]
    if step.statement == f"{step.name}.data = {step.name}.data.clone()":
        overlapping = step.named_by(r"(v\d+) = v\d+\.(?:unfold|expand|as_strided)\(")
        return overlapping & step.sources_of([step.name])  # the old layout is gone
    is_open = any(map(overlaps_itself, sources)) or len({x.stride() for x in sources}) > 1
    return is_open and f"{step.name} = " in step.statement
