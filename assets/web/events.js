// The way from a component's `mount.js` back to Python. components/mailbox.py says how it works.

// Each component has its own copy of this module, and all share one outbox.
globalThis.passlensOutbox ??= { letters: [], last: 0, post: () => {} };
export const outbox = globalThis.passlensOutbox;

/** A function that sends an event to the component's handler, and returns the event's number. */
export function sender(component) {
  const to = component.data[1];
  return (event) => {
    // By the clock, so that the numbers still rise if a reloaded page meets its old session.
    outbox.last = Math.max(outbox.last + 1, Date.now());
    outbox.letters.push({ number: outbox.last, to, event });
    outbox.post();
    return outbox.last;
  };
}
