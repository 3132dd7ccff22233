"""Spoils what the webhooks' receiver was sent."""

from tests.faults.spoilers.tools import breaks, call

THEIRS = "globex/main/theirs"


def alter(recorded, words, change):
    recorded.posts[:] = [change(post) if words in post.body else post for post in recorded.posts]


def first(recorded):
    return next(post for post in recorded.posts if '"theirs"' in post.body)


@breaks("Durable", THEIRS, "never got")
def a_refused_delivery_is_not_tried_again(recorded):
    alter(recorded, '"theirs"', lambda post: post._replace(accepted=False))


@breaks("Durable", THEIRS, "never got")
def a_broken_answer_passes_for_a_success(recorded):
    broken = next(post for post in recorded.posts if post.broken)
    recorded.posts[:] = [post for post in recorded.posts if post is broken or post.id != broken.id]


@breaks("Durable", "acme/test/costly", "never got group.budget_warning")
def a_reached_budget_is_not_announced(recorded):
    recorded.posts[:] = [post for post in recorded.posts if "budgetReachedAt" not in post.body]


@breaks("Gapless", THEIRS, "altered")
def a_delivery_is_not_the_logs_event(recorded):
    alter(recorded, '"theirs"', lambda it: it._replace(body=it.body.replace('globex"}', 'x"}')))


@breaks("Gapless", THEIRS, "unasked")
def a_webhook_gets_what_its_filter_excludes(recorded):
    made = next(
        it for it in recorded.calls if it.method == "CreateWebhook" and it.token == "globex"
    )
    made.request.filter.names.append("another")


@breaks("Gapless", THEIRS, "signature")
def a_delivery_is_not_signed(recorded):
    recorded.posts.append(first(recorded)._replace(signed=False))


@breaks("Once", THEIRS, "two webhook-ids")
def a_repeat_has_a_new_id(recorded):
    recorded.posts.append(first(recorded)._replace(id="msg_new"))


@breaks("Once", THEIRS, "two bodies")
def a_repeat_has_a_new_body(recorded):
    recorded.posts.append(first(recorded)._replace(body=first(recorded).body + " "))


@breaks("Isolated", THEIRS, "posted to the webhook")
def a_webhook_gets_another_workspaces_event(recorded):
    webhook_id = call(recorded, "CreateWebhook").response.webhook.id
    recorded.posts.append(first(recorded)._replace(webhook_id=webhook_id))
