"""Spoils a history with trees: their parents, totals, cancels and budgets."""

from runwatch.v1 import event_pb2 as events
from runwatch.v1 import operation_pb2 as pb
from tests.faults.history import SECOND
from tests.faults.spoilers import tools
from tests.faults.spoilers.tools import append, call, calls, refuse, story


def breaks(guarantee, id, words):
    return tools.breaks(guarantee, f"acme/main/{id}".rstrip("/"), words, sample="trees")


def created(recorded, id):
    return story(recorded, id)[0].operation


def tree(recorded):
    return call(recorded, "Get", id="top").response.operation.tree


def claim_in_place_of_the_cancel(recorded, id):
    queued, cancelled = story(recorded, id)
    recorded.log.remove(cancelled)
    append(recorded, queued).cause = events.CAUSE_CLAIM
    recorded.log[-1].revision = recorded.log[-2].revision + 1
    recorded.log[-1].operation.updated_at.CopyFrom(recorded.log[-2].operation.updated_at)


def shift(timestamp, micros):
    timestamp.FromMicroseconds(timestamp.ToMicroseconds() + micros)


@breaks("Live", "of-failed", "created below stopped")
def a_child_is_created_below_cancelled_work(recorded):
    created(recorded, "of-failed").parent_id = "twig"


@breaks("Live", "twig", "claimed below stopped")
def a_grandchild_is_claimed_below_cancelled_work(recorded):
    claim_in_place_of_the_cancel(recorded, "twig")


@breaks("Live", "of-failed", "claimed below failed")
def a_child_is_claimed_below_failed_work(recorded):
    claim_in_place_of_the_cancel(recorded, "of-failed")


@breaks("Live", "of-finished", "claimed below finished")
def a_cancel_of_finished_work_stops_nothing(recorded):
    claim_in_place_of_the_cancel(recorded, "of-finished")


@breaks("Live", "starved", "claimed below member")
def a_groups_cancel_misses_the_child_of_a_finished_member(recorded):
    claim_in_place_of_the_cancel(recorded, "starved")


@breaks("Live", "of-failed", "still not cancelled")
def a_crash_forgets_the_rest_of_a_cancel(recorded):
    recorded.log.remove(story(recorded, "of-failed")[-1])


@breaks("Live", "of-finished", "outlived the cancel of finished")
def a_cancel_takes_a_minute_to_go_down(recorded):
    shift(story(recorded, "of-finished")[-1].operation.updated_at, 60 * SECOND)
    shift(recorded.log[-1].operation.updated_at, 60 * SECOND)
    recorded.settled_at += 60 * SECOND


@breaks("Live", "of-finished", "nothing explains")
def a_parents_success_cancels_its_child(recorded):
    event = story(recorded, "of-finished")[-1]
    event.actor = event.operation.cancel_detail.actor = ""


@breaks("Live", "of-finished", "nothing explains")
def a_cancel_that_was_refused_goes_down(recorded):
    refuse(call(recorded, "Cancel", id="finished"), "OVERLOADED")


@breaks("Live", "stopped", "nothing explains")
def a_cancel_goes_up(recorded):
    call(recorded, "Cancel", id="stopped").request.id = "branch"


@breaks("Live", "branch", "nothing explains")
def a_cancel_forgets_whom_it_was_for(recorded):
    story(recorded, "branch")[1].operation.cancel_detail.on_behalf_of = ""


@breaks("Conserved", "top", "has a tree that costs")
def a_tree_lacks_the_late_spend_of_purged_work(recorded):
    tree(recorded).cost_usd = "1.000000"


@breaks("Conserved", "top", "0 points")
def a_tree_lacks_points(recorded):
    tree(recorded).net_charged_points = "0"


@breaks("Conserved", "top", "in its tree, not")
def a_tree_forgets_purged_work(recorded):
    tree(recorded).total -= 1
    tree(recorded).counts["succeeded"] -= 1


@breaks("Conserved", "top", "contradicts")
def a_tree_is_done_with_its_top(recorded):
    tree(recorded).done = True


@breaks("Conserved", "top", "shows no tree")
def a_read_lacks_the_tree(recorded):
    call(recorded, "Get", id="top").response.operation.ClearField("tree")


@breaks("Conserved", "top", "has had no child")
def an_event_shows_a_tree_before_the_first_child(recorded):
    created(recorded, "top").tree.CopyFrom(tree(recorded))


@breaks("Conserved", "inner", "has a tree that costs")
def an_event_is_a_millionth_off(recorded):
    story(recorded, "inner")[1].operation.tree.cost_usd = "0.000001"


@breaks("Conserved", "top", "another tree than the log")
def a_replayed_event_shows_another_tree(recorded):
    call(recorded, "ListEvents").response.events[-1].operation.tree.cost_usd = "0"


@breaks("Conserved", "pipeline", "GetGroup gave a cost")
def a_group_counts_twice_what_is_below_two_members(recorded):
    call(recorded, "GetGroup", group_id="pipeline").response.group.cost_usd = "6.000000"


@breaks("Conserved", "pipeline", "points")
def a_group_lacks_the_points_of_descendants(recorded):
    call(recorded, "GetGroup", group_id="pipeline").response.group.net_charged_points = "0"


@breaks("Conserved", "", "('fetch',)")
def usage_takes_the_parents_name_for_the_roots(recorded):
    for row in call(recorded, "GetUsage", group_by=["root_name"]).response.rows:
        row.keys["root_name"] = row.keys["root_name"].replace("research", "fetch")


@breaks("Limited", "burning", "stopped as of")
def a_machine_runs_a_microsecond_past_an_ancestors_budget(recorded):
    shift(story(recorded, "burning")[-1].operation.state_changed_at, 1)


@breaks("Limited", "idle", "stopped as of")
def a_tree_is_stopped_within_its_budget(recorded):
    created(recorded, "inner").policy.budget_usd = "0.0006"


@breaks("Limited", "idle", "it was unfinished")
def queued_work_outlives_its_trees_budget(recorded):
    claim_in_place_of_the_cancel(recorded, "idle")


@breaks("Limited", "outer", "it was unfinished")
def an_outer_budget_stops_nothing(recorded):
    created(recorded, "outer").policy.budget_usd = "0.0005"


@breaks("Limited", "costly", "it still worked")
def a_groups_budget_stops_no_descendant(recorded):
    story(recorded, "costly")[-1].operation.failure.code = "worker_lost"


@breaks("Limited", "starved", "it was claimed")
def a_descendant_is_claimed_past_a_groups_budget(recorded):
    claim_in_place_of_the_cancel(recorded, "starved")


@breaks("Limited", "starved", "no ancestor is in")
def a_descendant_waits_for_another_groups_budget(recorded):
    call(recorded, "Get", id="starved").response.operation.blocker.group_id = "pipeline"


@breaks("Fresh", "top", "did not find it")
def a_purge_takes_the_parent_of_unfinished_work(recorded):
    refuse(call(recorded, "Get", id="top"), "NOT_FOUND")


@breaks("Fresh", "top", "did not find it")
def retention_takes_the_parent_of_unfinished_work(recorded):
    recorded.calls.remove(calls(recorded, "Purge")[1])
    recorded.keep_operations = 0
    refuse(call(recorded, "Get", id="top"), "NOT_FOUND")


@breaks("Fresh", "middle", "List on server")
def a_list_lacks_a_child(recorded):
    del call(recorded, "List", filter=pb.Filter(parent_id="top")).response.operations[:]


@breaks("Gapless", "top", "lacks it")
def a_trees_snapshot_lacks_finished_work(recorded):
    recorded.calls.remove(calls(recorded, "Purge")[1])
    shown = call(recorded, "Watch", filter=pb.Filter(root_id="top")).response.events
    shown.remove(next(event for event in shown if event.operation.id == "top"))


@breaks("Durable", "picture", "its tags")
def a_grandchild_lacks_a_tag(recorded):
    del created(recorded, "picture").tags["colour"]


@breaks("Durable", "middle", "its tags")
def a_child_takes_its_parents_scheduler(recorded):
    created(recorded, "middle").tags["runwatch.scheduler"] = "celery"


@breaks("Durable", "middle", "its account")
def a_child_lacks_its_parents_account(recorded):
    created(recorded, "middle").account = ""


@breaks("Durable", "picture", "a group that it did not ask for")
def a_child_takes_its_parents_group(recorded):
    created(recorded, "picture").group_id = "pipeline"


@breaks("Durable", "picture", "`root_id`")
def a_grandchild_takes_its_parent_for_the_root(recorded):
    created(recorded, "picture").root_id = "middle"


@breaks("Durable", "middle", "another parent")
def a_create_drops_the_parent(recorded):
    created(recorded, "middle").parent_id = created(recorded, "middle").root_id = ""


@breaks("Durable", "middle", "has changed")
def a_child_loses_its_parent_when_it_ends(recorded):
    story(recorded, "middle")[-1].operation.parent_id = ""


@breaks("Durable", "branch", "already ended")
def finished_work_takes_a_child(recorded):
    created(recorded, "branch").parent_id = "top"


@breaks("Durable", "again", "lost its parent")
def a_rerun_loses_a_parent_that_takes_children(recorded):
    rerun = next(event.operation for event in recorded.log if event.operation.rerun_of == "flaky")
    rerun.id, rerun.parent_id, rerun.root_id = "again", "", ""


@breaks("Durable", "middle", "refused a child")
def a_parents_success_makes_its_child_refuse_children(recorded):
    refused = call(recorded, "Create", request_id="create-stranger")
    refused.request.scope.environment, refused.reason = "main", "WRONG_STATE"


@breaks("Isolated", "twig", "not in its scope")
def a_child_has_a_parent_in_another_scope(recorded):
    created(recorded, "branch").scope.environment = "test"
