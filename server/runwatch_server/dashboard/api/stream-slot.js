// Over HTTP/1.1 a browser opens six connections to a host for all its windows, and a stream keeps
// one. So only the window that was used last keeps streams open, and the others poll.
import { Store } from "../lib/store.js";
import { visible } from "./connection.js";

export const mayStream = new Store(false);

// Web Locks exist only on https and localhost.
const claims = new BroadcastChannel("runwatch-streams");
claims.addEventListener("message", () => mayStream.set(false));

function claim() {
  if (!visible.value) return;
  claims.postMessage("");
  mayStream.set(true);
}

claim();
visible.subscribe(claim);
addEventListener("focus", claim);
