import { session } from "../api/session.js";
import { ask } from "../components/dialog.js";
import { currentScope, go, href, route } from "../lib/router.js";

export function askForScope() {
  const { workspaces = [], environments = [] } = session.value.me ?? {};
  const allowed = { workspace: workspaces, environment: environments };
  const names = /** @type {const} */ (["workspace", "environment"]);
  ask({
    title: "Choose a scope",
    fields: names.map((name) => ({
      name,
      label: name === "workspace" ? "Workspace" : "Environment",
      value: currentScope()[name],
      suggestions: allowed[name].filter((each) => each !== "*"),
      hint: allowed[name].includes("*")
        ? "Any name."
        : `This token may use: ${allowed[name].join(", ")}.`,
    })),
    confirm: "Switch",
    async run(scope) {
      for (const name of names) {
        if (!/^[\w.:-]{0,128}$/.test(scope[name])) {
          throw new Error(`Name one ${name}, with letters, digits and ._:- only.`);
        }
        if (scope[name] && !allowed[name].some((each) => each === "*" || each === scope[name])) {
          throw new Error(`This token may not use the ${name} ${scope[name]}.`);
        }
      }
      // An id means nothing in another scope.
      go(href(route.value.id ? "" : route.value.screen, scope));
      return "";
    },
  });
}
