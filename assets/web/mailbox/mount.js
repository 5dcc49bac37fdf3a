// Posts the outbox, and empties it of what Python has handled. It shows nothing.

import { outbox } from "../events.js";

let posted = 0;

export default function mount({ data: [{ handled }], setStateValue }) {
  outbox.letters = outbox.letters.filter(({ number }) => number > handled);
  outbox.post = () => {
    posted = outbox.last;
    setStateValue("letters", [...outbox.letters]);
  };
  if (outbox.letters.at(-1)?.number > posted) outbox.post();
}
