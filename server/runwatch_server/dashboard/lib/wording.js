// Says in a person's words what the server says in the API's.

/** @type {Record<string, string>} */
const FIELD_WORDS = {
  budget_usd: "budget",
  capacity_wait: "wait for capacity",
  max_attempts: "number of attempts",
  max_parallel: "number of slots",
  max_runtime: "time limit",
  stall_timeout: "limit on silence",
  page_token: "page in this link",
  time_zone: "time zone",
  group_by: "split",
  group_id: "group",
  parent_id: "parent",
  root_id: "root",
  ended_after: "time in “Ended after”",
  ended_before: "time in “Ended before”",
  points: "number of points",
  ids: "id",
  names: "name",
  size: "size",
  account: "account",
  reason: "reason",
  comment: "comment",
};
const POLICY_FIELD =
  /(\S+ )?\b(budget_usd|capacity_wait|max_attempts|max_parallel|max_runtime|stall_timeout)\b/g;
/** The failures whose texts the server writes. Any other text is a user's, and is left alone. */
const SERVERS_CODES = ["budget_reached", "max_runtime", "no_capacity", "stalled", "worker_lost"];

/** @param {string} text */
const withoutPolicyFields = (text) =>
  text.replace(POLICY_FIELD, (_, before = "", field) => {
    const article = /('s|^longer|^its|^the) $/.test(before) ? "" : "the ";
    return before + article + FIELD_WORDS[field];
  });

/** A failure's message and its advice. @param {NonNullable<Operation["failure"]>} failure */
export function plainFailure({ code = "", message = "", nextAction = "" }) {
  if (!SERVERS_CODES.includes(code)) return { message, nextAction };
  const advice = withoutPolicyFields(nextAction);
  return {
    message: withoutPolicyFields(message),
    nextAction: advice.replace(
      /^Raise the budget and create it again/,
      "Rerun it with a higher budget",
    ),
  };
}

/** A refusal begins with the path of the field that it is about. @param {Error & {reason?: string}} error */
export function plainError({ message, reason }) {
  if (!reason) return message;
  if (reason === "NOT_ALLOWED") return withoutPolicyFields(message);
  if (reason !== "INVALID_FIELD" && reason !== "LIMIT_EXCEEDED") return message;
  return message.replace(/^(?:[a-z_]+\.)*([a-z_]+)(?:\[\d+\])?(?= )/, (path, field) =>
    Object.hasOwn(FIELD_WORDS, field) ? `the ${FIELD_WORDS[field]}` : path,
  );
}

/**
 * Such as " by ana (through proxy)", or nothing if the server did it.
 * @param {string} [actor] The token's name. @param {string} [person] For whom the token acted.
 */
export function byWhom(actor, person) {
  if (person && actor) return ` by ${person} (through ${actor})`;
  return person || actor ? ` by ${person || actor}` : "";
}
