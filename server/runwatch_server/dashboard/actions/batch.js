// Acting on several operations, and saying what came of it.
import { ApiError, requestId, requireSamePerson } from "../api/client.js";
import { count, plural } from "../lib/format.js";
import { plainError } from "../lib/wording.js";

/** @typedef {{operation?: Operation, changed?: boolean}} Answer */

/** @param {Operation[]} operations */
export const named = (operations) =>
  operations.length === 1 ? `${operations[0].id}` : plural(operations.length, "operation");

/**
 * One action on a list of operations. It can be run again after an error, and then goes on with
 * those that have no answer yet.
 */
export class Batch {
  /** @type {Map<Operation, Answer>} */
  #answers = new Map();
  // By this id the server tells a retry from another person's call.
  #requestId = requestId();

  /** @param {Operation[]} operations */
  constructor(operations) {
    this.operations = operations;
  }

  /**
   * Gives the answered operations, by whether this action changed them. A refusal of one does not
   * stop the others, and is thrown at the end.
   * @param {(progress: string) => void} report
   * @param {(operation: Operation, requestId: string) => Promise<Answer>} act
   */
  async run(report, act) {
    const { length } = this.operations;
    const refusals = [];
    for (const [place, operation] of this.operations.entries()) {
      if (this.#answers.has(operation)) continue;
      if (length > 1) report(`${count(place + 1)} of ${count(length)}`);
      try {
        // The dialog has checked just before the first.
        if (place) await requireSamePerson();
        this.#answers.set(operation, await act(operation, `${this.#requestId}-${place}`));
      } catch (error) {
        if (!(error instanceof ApiError) || length === 1) throw error;
        if (error.reason === "BAD_TOKEN") throw error;
        if (error.passing) throw new Error(`${this.#tally()} ${error.message}`, { cause: error });
        refusals.push(`${operation.id}: ${plainError(error)}`);
      }
    }
    if (!refusals.length) return { changed: this.#those(true), unchanged: this.#those(false) };
    const refused = refusals.length === 1 ? "One was" : `${count(refusals.length)} were`;
    throw new Error(`${this.#tally()} ${refused} refused, such as ${refusals[0]}`);
  }

  /** @param {boolean} changed */
  #those(changed) {
    return [...this.#answers.values()]
      .filter((answer) => Boolean(answer.changed) === changed)
      .map(({ operation = {} }) => operation);
  }

  #tally() {
    const [done, needless] = [true, false].map((changed) => this.#those(changed).length);
    const others = needless ? `, and ${count(needless)} no longer needed it` : "";
    return `This was done for ${count(done)} of ${count(this.operations.length)}${others}.`;
  }
}
