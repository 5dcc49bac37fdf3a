// The way from a component's `mount.js` back to Streamlit.

/** Sends an event to Python. The time makes two equal events differ. */
export function sender(component) {
  return (event) => component.setTriggerValue("event", { ...event, at: performance.now() });
}
